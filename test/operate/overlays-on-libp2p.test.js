// The simulator's overlays, unchanged, on real libp2p nodes on loopback.
import { expect, onTestFinished, test } from 'vitest'
import { Keyring } from '../../src/access/keyring.ts'
import { createMemberRecords } from '../../src/access/member-records.ts'
import { RingstoreError } from '../../src/errors.ts'
import { encodeAddresses } from '../../src/net/addresses.ts'
import * as answering from '../../src/net/inbound.ts'
import { Libp2pRpc } from '../../src/net/libp2p-rpc.ts'
import { keyAt } from '../../src/sim/lookups/deployment.ts'
import { Can } from '../../src/sim/overlays/can/can.ts'
import { union } from '../../src/sim/overlays/can/zones.ts'
import { Directory } from '../../src/sim/overlays/directory.ts'
import { Flood } from '../../src/sim/overlays/flood.ts'
import { systemClock } from '../../src/time/clock.ts'
import { app, sessionOf, testnet } from '../support/nodes.js'

const KEYS = Array.from({ length: 12 }, (_, index) => keyAt(1, index))

/** Starts the hosts, none of which has joined. */
async function hostsOf(count, create) {
  const keyring = await Keyring.found({ replicas: 3, repairDelayMs: 1000 })
  const bugs = []
  const onError = (error) => error instanceof RingstoreError || bugs.push(error)
  onTestFinished(() => expect(bugs).toEqual([]))

  async function start(_, index) {
    let components
    const options = { connectionManager: { inboundConnectionThreshold: 100 } }
    const libp2p = await app({ parts: (given) => ((components = given), {}) }, options)
    const memberRecords = createMemberRecords(keyring, components.privateKey)
    const { host } = memberRecords
    const addresses = encodeAddresses(libp2p.getMultiaddrs(), host)
    const self = await memberRecords.sign({ number: 1, phase: 'settled', addresses, positionIndexes: { indexes: [0] } })
    const rpc = new Libp2pRpc(components, keyring, host, () => undefined)
    const overlay = create({ clock: systemClock, onError, rpc, memberRecords, self, upkeepMs: 50 }, index)
    await rpc.listen(answering)
    async function stop() {
      overlay.stop()
      await rpc.stop()
      await libp2p.stop()
    }
    onTestFinished(stop)
    return { host, self, overlay, stop }
  }
  return Promise.all(Array.from({ length: count }, start))
}

async function join(hosts, founder) {
  for (const { overlay, self } of hosts) await overlay.join(self === founder.self ? undefined : founder.self)
}

test('directory: a reader is sent to a host that has the key, and to another when that one has stopped', async () => {
  const hosts = await hostsOf(4, (init) => new Directory(init))
  const [server, reader, ...holders] = hosts
  await join(hosts, server)
  for (const { overlay } of holders) await overlay.publish(KEYS[0])
  const { owner, successors, hops } = await reader.overlay.lookup(KEYS[0])
  expect(successors.map(({ host }) => host).sort()).toEqual(holders.map(({ host }) => host).sort())
  expect(hops).toBe(2)
  await holders.find(({ host }) => host === owner.host).stop()
  expect((await reader.overlay.lookup(KEYS[0])).owner.host).toBe(successors[1].host)
  await expect(reader.overlay.lookup(KEYS[1])).rejects.toMatchObject({ name: 'NotFoundError' })
})

test("flood: a leaf's key is found through an ultrapeer, and a hit comes back over the mesh", async () => {
  const hosts = await hostsOf(6, (init, index) => new Flood({ ...init, ultrapeer: index > 1 }))
  const [reader, holder, first, ...later] = hosts
  // The reader joins while there is one ultrapeer, so its only way to the others is through that one.
  await join([first, reader, ...later, holder], first)
  await holder.overlay.publish(KEYS[0])
  await later[2].overlay.publish(KEYS[1])
  expect(reader.overlay.state).toBe(1)
  expect((await reader.overlay.lookup(KEYS[0])).owner.host).toBe(holder.host)
  const { owner, hops } = await reader.overlay.lookup(KEYS[1])
  expect(owner.host).toBe(later[2].host)
  expect(hops).toBeGreaterThanOrEqual(3)
})

test('can: joiners are handed keys, and a neighbour takes over from a host that stops', async () => {
  const hosts = await hostsOf(5, (init) => new Can(init))
  const [founder] = hosts
  await join([founder], founder)
  for (const key of KEYS) await founder.overlay.publish(key)
  await join(hosts.slice(1), founder)
  const owners = () => Promise.all(KEYS.map(async (key) => (await hosts[1].overlay.lookup(key)).owner.host))
  const victim = (await owners()).find((host) => host !== founder.host && host !== hosts[1].host) ?? hosts[2].host
  expect(hosts.slice(1).flatMap(({ overlay }) => [...overlay.keys()])).not.toEqual([])

  for (const { overlay } of hosts) overlay.start()
  await hosts.find(({ host }) => host === victim).stop()
  const living = hosts.filter(({ host }) => host !== victim)
  await expect.poll(() => living.map(({ overlay }) => overlay.territory.own.zones).reduce(union)).toEqual([''])
  await expect.poll(owners).toEqual(KEYS.map(() => expect.toBeOneOf(living.map(({ host }) => host))))
})

test('the ring itself answers the same call, and every node names the same owner', async () => {
  const { nodes } = await testnet(4)
  for (const key of KEYS) {
    const routes = await Promise.all(nodes.map((node) => sessionOf(node).chord.lookup(key)))
    expect(new Set(routes.map(({ owner }) => owner.host)).size).toBe(1)
  }
})
