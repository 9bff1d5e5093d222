// Four members on loopback, in two halves, with a cable between them that can be pulled.
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { identify } from '@libp2p/identify'
import { tcp } from '@libp2p/tcp'
import { createLibp2p } from 'libp2p'
import { ringstore } from 'ringstore'

const SIDES = ['east', 'east', 'west', 'west']
const WAIT_LIMIT_MS = 90_000

export async function until(what, holds) {
  const deadline = Date.now() + WAIT_LIMIT_MS
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`Gave up after ${WAIT_LIMIT_MS / 1000} s of waiting until ${what}.`)
    await setTimeout(50)
  }
}

export async function startNetwork() {
  const folder = await mkdtemp(join(tmpdir(), 'ringstore-cart-'))
  const apps = []
  const sideOf = new Map()
  let cut = false
  const blocked = (side, peer) => cut && sideOf.get(peer.toString()) !== side

  for (const side of SIDES) {
    const ring = apps.length === 0 ? { found: true } : { invite: await apps[0].services.store.invite() }
    const deny = (peer) => blocked(side, peer)
    const app = await createLibp2p({
      addresses: { listen: ['/ip4/127.0.0.1/tcp/0'] },
      transports: [tcp()],
      connectionEncrypters: [noise()],
      streamMuxers: [yamux()],
      connectionGater: {
        denyDialPeer: deny,
        denyInboundUpgradedConnection: deny,
        denyOutboundUpgradedConnection: deny,
      },
      // All four share one address, from which libp2p would take only five connections a second.
      connectionManager: { inboundConnectionThreshold: 100 },
      services: { identify: identify(), store: ringstore({ ...ring, dataDir: join(folder, String(apps.length)) }) },
    })
    apps.push(app)
    sideOf.set(app.peerId.toString(), side)
    await app.services.store.ready()
  }

  const stores = apps.map((app) => app.services.store)
  const whole = () =>
    until('every node sees all the others', async () => {
      const statuses = await Promise.all(stores.map((store) => store.status()))
      return statuses.every(({ members, phase }) => members === SIDES.length && phase === 'settled')
    })
  await whole()

  return {
    east: stores[SIDES.indexOf('east')],
    west: stores[SIDES.indexOf('west')],
    partition() {
      cut = true
      for (const [index, app] of apps.entries()) {
        const crossing = app.getConnections().filter(({ remotePeer }) => blocked(SIDES[index], remotePeer))
        for (const connection of crossing) connection.abort(new Error('The cable was pulled.'))
      }
    },
    async heal() {
      cut = false
      await whole()
    },
    async stop() {
      await Promise.all(apps.map(async (app) => app.stop()))
      await rm(folder, { recursive: true })
    },
  }
}
