import { randomBytes } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { withBitswap } from '@helia/bitswap'
import { withLibp2pLight } from '@helia/libp2p'
import { unixfs } from '@helia/unixfs'
import { identify } from '@libp2p/identify'
import { contentRoutingSymbol } from '@libp2p/interface'
import { tcp } from '@libp2p/tcp'
import { createHeliaLight } from 'helia'
import { CID } from 'multiformats/cid'
import { expect, onTestFinished, test } from 'vitest'
import { ringstore } from '../../src/index.ts'
import { ABSENT, app, clientOf, LISTEN, node, testnet } from '../support/nodes.js'

const cid = CID.parse(ABSENT)
const names = (providers) => providers.map(({ id }) => id.toString())
const nameOf = ({ libp2p }) => libp2p.peerId.toString()

async function ringOf(count) {
  const { nodes } = await testnet(count)
  return { nodes, invite: await nodes[0].invite({ role: 'writer' }) }
}

test('providers are found with addresses that dial, those that answer first, until they withdraw', async () => {
  const { nodes, invite } = await ringOf(3)
  const [gone, writer, reader] = await Promise.all([node({ invite }), node({ invite }), clientOf(nodes[0])])
  expect(await reader.providers.find(cid)).toEqual([])
  const receipt = await gone.providers.announce(cid, { ttlMs: 2 * 86_400_000 })
  expect(receipt).toEqual({ copies: expect.any(Number), degraded: false, expiresAtMs: expect.any(Number) })
  await gone.stop()
  await Promise.all([writer.providers.announce(ABSENT), nodes[1].providers.announce(CID.createV0(cid.multihash))])

  const timed = async () => (await reader.providers.find(cid)).map(({ roundTripMs }) => roundTripMs > 0)
  await expect.poll(timed).toEqual([true, true, false])
  const found = await reader.providers.find(cid)
  expect(new Set(names(found.slice(0, 2)))).toEqual(new Set([writer, nodes[1]].map(nameOf)))
  expect(found[0].roundTripMs).toBeLessThanOrEqual(found[1].roundTripMs)
  expect(found[2].expiresAtMs).toBe(receipt.expiresAtMs)
  const stranger = await app()
  for (const { id, multiaddrs } of found.slice(0, 2))
    expect((await stranger.dial(multiaddrs)).remotePeer.equals(id)).toBe(true)

  await writer.providers.withdraw(cid)
  expect(names(await nodes[1].providers.find(cid))).toEqual([nodes[1], gone].map(nameOf))
  expect(await Array.fromAsync(reader.records.list())).toEqual([])
})

test('bad input, a guest and a node with no address are each refused', async () => {
  const [member] = (await testnet(1)).nodes
  const [client, guest] = [await clientOf(member), await node({ invite: await member.invite({ role: 'guest' }) })]
  const refusals = [
    [() => member.providers.announce('nonsense'), 'InvalidInputError', 'is not a CID'],
    [() => member.providers.find(), 'InvalidInputError', 'Expected a CID'],
    [() => member.providers.announce(cid, { ttl: 5 }), 'InvalidInputError', 'no option "ttl"'],
    [() => member.providers.announce(cid, { ttlMs: 0 }), 'InvalidInputError', 'above zero'],
    [() => member.providers.announce(cid, { ttlMs: 8 * 86_400_000 }), 'InvalidInputError', '7 days at most'],
    [() => member.providers.find(cid, { signal: AbortSignal.abort() }), 'AbortError', ''],
    [() => client.providers.announce(cid), 'InvalidInputError', 'has no address'],
    [() => guest.providers.announce(cid), 'NotAuthorizedError', 'writer invite'],
    [() => guest.providers.find(cid), 'NotAuthorizedError', 'writer invite'],
    [() => client.stop().then(() => client.providers.find(cid)), 'UnavailableError', 'not running'],
  ]
  for (const [call, name, message] of refusals)
    await expect(call()).rejects.toMatchObject({ name, message: expect.stringContaining(message) })
})

test("content routing is off unless asked for, and leaves the host's other routers working when it fails", async () => {
  const { invite } = await ringOf(1)
  const plain = await app({ store: ringstore({ invite }) })
  await expect(plain.contentRouting.provide(cid)).rejects.toMatchObject({ name: 'NoContentRoutersError' })

  const values = new Map()
  const other = () => ({
    [contentRoutingSymbol]: {
      put: async (key, value) => void values.set(key.join(), value),
      get: async (key) => values.get(key.join()),
      async *findProviders() {
        yield { id: plain.peerId, multiaddrs: [], routing: 'other' }
      },
    },
  })
  const { contentRouting, services } = await app({ other, store: ringstore({ invite, contentRouting: true }) })
  const routings = async () => (await Array.fromAsync(contentRouting.findProviders(cid))).map(({ routing }) => routing)
  await contentRouting.provide(cid)
  expect(await routings()).toEqual(['other'])
  await (await node({ invite })).providers.announce(cid)
  expect((await routings()).sort()).toEqual(['other', 'ringstore'])

  await services.store.stop()
  await contentRouting.put(Uint8Array.of(1), Uint8Array.of(2))
  expect(await contentRouting.get(Uint8Array.of(1))).toEqual(Uint8Array.of(2))
  expect(await routings()).toEqual(['other'])
  await contentRouting.cancelReprovide(cid)
  await expect(contentRouting.provide(cid)).rejects.toMatchObject({ name: 'UnavailableError' })
})

/** It has no bootstrap list, DHT, delegated router, gateway or discovery: only the ring. */
async function heliaOn(invite) {
  const helia = withBitswap(
    withLibp2pLight(createHeliaLight(), {
      addresses: { listen: LISTEN },
      transports: [tcp()],
      connectionEncrypters: [noise()],
      streamMuxers: [yamux()],
      services: { identify: identify(), store: ringstore({ invite, contentRouting: true }) },
    }),
  )
  await helia.start()
  onTestFinished(() => helia.stop())
  return helia
}

test("two Helia nodes find each other's content through the ring alone, and fetch it over bitswap", async () => {
  const { nodes, invite } = await ringOf(3)
  const pair = await Promise.all([heliaOn(invite), heliaOn(invite)])
  const files = [randomBytes(1_500_000), randomBytes(1000)]
  const roots = await Promise.all(pair.map((helia, index) => unixfs(helia).addBytes(files[index])))
  await Promise.all(pair.map((helia, index) => helia.routing.provide(roots[index])))
  expect(pair[0].libp2p.getConnections(pair[1].libp2p.peerId)).toEqual([])

  for (const [index, root] of roots.entries()) {
    const [owner, reader] = [pair[index], pair[1 - index]]
    expect((await buffer(unixfs(reader).cat(root))).equals(files[index])).toBe(true)
    const found = await Array.fromAsync(reader.routing.findProviders(root))
    expect(names(found)).toEqual([owner.libp2p.peerId.toCID().toString()])
    expect(await nodes[0].blocks.has(root)).toBe(false)
  }
})
