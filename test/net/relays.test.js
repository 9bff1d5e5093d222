import { randomBytes } from 'node:crypto'
import { circuitRelayServer, circuitRelayTransport } from '@libp2p/circuit-relay-v2'
import { tcp } from '@libp2p/tcp'
import { multiaddr } from '@multiformats/multiaddr'
import { expect, test } from 'vitest'
import { ringstore } from '../../src/index.ts'
import { app, clientOf, expectReadable, folder, LISTEN, node, putMany, sessionOf } from '../support/nodes.js'

const reachOf = async (member) => (await member.status()).reach
const addressOf = (member) => member.libp2p.getMultiaddrs()[0]

async function settled(members) {
  for (const member of members) {
    await expect.poll(() => member.status()).toMatchObject({ members: members.length, phase: 'settled' })
  }
}

async function expectFile(reader, cid, bytes) {
  expect(Buffer.concat(await Array.fromAsync(reader.files.cat(cid))).equals(bytes)).toBe(true)
}

/** Someone's libp2p app that can use relays, with a Ringstore service in it. */
async function embedded(init, options) {
  const transports = [tcp(), circuitRelayTransport()]
  const host = await app({ store: ringstore(init) }, { transports, addresses: { listen: [] }, ...options })
  await host.services.store.ready()
  return host.services.store
}

test('a member with no listener stores and serves 10 MB through a relay', async () => {
  const relay = await node({ dataDir: folder(), found: true, replicas: 1 })
  const hidden = await node({ dataDir: folder(), invite: await relay.invite(), listen: [] })
  await settled([relay, hidden])
  const { peerId } = await relay.status()
  await expect.poll(() => reachOf(hidden)).toMatchObject({ state: 'relayed', relays: [peerId] })

  const bytes = randomBytes(10_000_000)
  const writer = await clientOf(hidden)
  const [cid, blocks] = await Promise.all([writer.files.add(bytes), putMany(writer, 40)])
  const reader = await clientOf(relay)
  await expectFile(reader, cid, bytes)
  await expectReadable(reader, blocks)
  expect((await hidden.status()).storedBytes).toBeGreaterThan(0)
  expect(await reachOf(reader)).toMatchObject({ state: 'client', connections: { direct: 1, relayed: 1 } })
})

test('a client that can dial only one member reaches public and hidden members through it', async () => {
  const webSocket = ['/ip4/127.0.0.1/tcp/0/ws']
  const far = await node({ dataDir: folder(), found: true, replicas: 1, listen: webSocket })
  const hidden = await node({ dataDir: folder(), invite: await far.invite(), listen: [] })
  await expect.poll(() => reachOf(hidden)).toMatchObject({ state: 'relayed' })
  const door = await node({ dataDir: folder(), invite: await far.invite() })
  await settled([far, hidden, door])
  const blocks = await putMany(far, 60)

  // This app has no WebSocket transport.
  const client = await embedded({ invite: await door.invite({ role: 'writer' }) })
  await expectReadable(client, blocks)
  expect((await reachOf(client)).connections).toEqual({ direct: 1, webrtc: 0, relayed: 2 })
})

test('an embedded member with the circuit transport and no listener is reached through a member', async () => {
  const relay = await node({ dataDir: folder(), found: true, replicas: 1 })
  const guest = await embedded({ dataDir: folder(), invite: await relay.invite() })
  await settled([relay, guest])
  await expect.poll(() => reachOf(guest)).toMatchObject({ state: 'relayed', webrtc: false })
  await expectReadable(await clientOf(relay), await putMany(relay, 40))
})

test('a member becomes reachable again when its relay restarts, or was down at its start', async () => {
  const [relayDir, hiddenDir] = [folder(), folder()]
  let relay = await node({ dataDir: relayDir, found: true, replicas: 1 })
  let hidden = await node({ dataDir: hiddenDir, invite: await relay.invite(), listen: [] })
  await settled([relay, hidden])
  const blocks = await putMany(relay, 40)

  for (const restartsToo of [false, true]) {
    await relay.stop()
    if (restartsToo) {
      await hidden.stop()
      hidden = await node({ dataDir: hiddenDir, listen: [] })
    }
    await expect.poll(() => reachOf(hidden)).toMatchObject({ state: 'unreachable', relays: [] })
    relay = await node({ dataDir: relayDir })
    await expect.poll(() => reachOf(hidden)).toMatchObject({ state: 'relayed' })
    await settled([relay, hidden])
    await expectReadable(await clientOf(relay), blocks)
  }
})

test('a relay carries nothing for a peer that has no invite', async () => {
  const relay = await node({ dataDir: folder(), found: true, replicas: 1 })
  const hidden = await node({ dataDir: folder(), invite: await relay.invite(), listen: [] })
  await settled([relay, hidden])
  await expectReadable(await clientOf(relay), await putMany(relay, 40))

  const transports = [tcp(), circuitRelayTransport()]
  const circuit = `${addressOf(relay)}/p2p-circuit`
  const stranger = await app({}, { transports })
  await expect(stranger.dial(multiaddr(`${circuit}/p2p/${hidden.libp2p.peerId}`))).rejects.toThrow('PERMISSION_DENIED')
  await expect(app({}, { transports, addresses: { listen: [circuit] } })).rejects.toThrow('PERMISSION_DENIED')
})

test('10 MB sent through a relay with stock limits fails with an error that names the limit', async () => {
  const stock = await app({ relay: circuitRelayServer() }, { addresses: { listen: LISTEN } })
  const listen = [`${stock.getMultiaddrs()[0]}/p2p-circuit`]
  const member = await embedded({ dataDir: folder(), found: true }, { addresses: { listen } })
  const client = await clientOf(member)
  await expectReadable(client, await putMany(client, 2))

  await expect(client.files.add(randomBytes(10_000_000))).rejects.toMatchObject({
    name: 'UnavailableError',
    message: expect.stringMatching(/relay that limits .* 128 KiB and 2 minutes.*applyDefaultLimit: false/),
  })
})

test('a guest past its limit of circuits through a relay is refused by name', async () => {
  const relay = await node({ dataDir: folder(), found: true })
  const hidden = await node({ dataDir: folder(), invite: await relay.invite(), listen: [] })
  await expect.poll(() => reachOf(hidden)).toMatchObject({ state: 'relayed' })
  const guest = await node({ invite: await relay.invite({ role: 'guest' }), listen: [] })
  const { paths } = sessionOf(guest).rpc
  const open = () =>
    paths.through(sessionOf(relay).chord.self, sessionOf(hidden).chord.self, false)(AbortSignal.timeout(30_000))
  for (let circuits = 0; circuits < 60; circuits++) await open()
  const openMore = async () => {
    for (let circuits = 0; circuits < 5; circuits++) await open()
  }
  await expect(openMore()).rejects.toThrow(/guest may have 64 circuits/)
  await expectReadable(await clientOf(relay), await putMany(hidden, 3))
})
