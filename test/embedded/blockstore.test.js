import { randomBytes } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import { unixfs } from '@helia/unixfs'
import { createHeliaLight } from 'helia'
import { CID } from 'multiformats/cid'
import { sha256, sha512 } from 'multiformats/hashes/sha2'
import { expect, onTestFinished, test } from 'vitest'
import { clientOf, testnet } from '../support/nodes.js'

const cidOf = async (bytes, hasher = sha256) => CID.createV1(0x55, await hasher.digest(bytes))

async function twoClients() {
  const [member] = (await testnet(3)).nodes
  return [await clientOf(member), await clientOf(member)]
}

/** It has no libp2p node, routers or gateways, so it talks to nothing but the ring. */
async function heliaOn({ blockstore }, options = { blockstore }) {
  const helia = createHeliaLight({ ...options, blockBrokers: [blockstore.broker] })
  await helia.start()
  onTestFinished(() => helia.stop())
  return helia
}

test("what Helia's unixfs writes, Ringstore's files read, and the other way round", async () => {
  const [one, other] = await twoClients()
  const bytes = randomBytes(3_000_000)
  expect(bytes.equals(await buffer(other.files.cat(await unixfs(one).addBytes(bytes))))).toBe(true)
  const cid = await one.files.add(bytes.subarray(1))
  expect(bytes.subarray(1).equals(await buffer(unixfs(other).cat(cid)))).toBe(true)
})

test("a stranger's block can be read but is not had, so that putting it adds this node's pin", async () => {
  const [stranger, { blockstore }] = await twoClients()
  const cid = await stranger.blocks.put('theirs')
  expect(await blockstore.has(cid)).toBe(false)
  expect(await Array.fromAsync(blockstore.getAll())).toEqual([])
  expect(String(await buffer(blockstore.get(cid)))).toBe('theirs')
  expect(String(Buffer.from(await blockstore.broker.retrieve(cid)))).toBe('theirs')
})

test('a delete ends no pin, and a block whose pin has been removed is no longer had', async () => {
  const [node, other] = await twoClients()
  const [kept, dropped] = [randomBytes(9), randomBytes(9)]
  for (const bytes of [kept, dropped]) await node.blockstore.put(await cidOf(bytes), bytes)
  await node.blockstore.delete(await cidOf(dropped))
  expect(dropped.equals(await other.blocks.get(await cidOf(dropped)))).toBe(true)

  const [pin, ...more] = await other.pins.list()
  expect(more).toEqual([])
  expect(await node.blockstore.has(await cidOf(kept))).toBe(true)
  await other.pins.remove(pin)
  await expect.poll(async () => node.blockstore.has(await cidOf(kept))).toBe(false)
})

test('a block with the wrong bytes, another hash or too many bytes is refused with the cause', async () => {
  const [{ blockstore, pins }] = await twoClients()
  const bytes = randomBytes(9)
  await expect(blockstore.put(await cidOf(bytes), randomBytes(9))).rejects.toThrow('are not those of')
  await expect(blockstore.put(await cidOf(bytes, sha512), bytes)).rejects.toThrow('not a sha-256 CID')
  const endless = (function* () {
    for (;;) yield new Uint8Array(100_000)
  })()
  await expect(blockstore.put(await cidOf(bytes), endless)).rejects.toMatchObject({ name: 'TooLargeError' })
  expect(await pins.list()).toEqual([])
})

test('a file that Helia has only read goes when its own pin ends, and one that it has added again stays', async () => {
  const [member] = (await testnet(1)).nodes
  const reader = await clientOf(member)
  const helia = await heliaOn(reader)
  // Its repeated chunks are read at once.
  const large = Buffer.concat([Buffer.alloc(3 * 2 ** 20), randomBytes(9)])
  const cids = [await member.files.add(large), await member.files.add('pair'), await member.files.add('kept')]
  const [read, readAsPair, added] = cids
  expect(large.equals(await buffer(unixfs(helia).cat(read)))).toBe(true)
  for await (const { bytes } of helia.blockstore.getMany([readAsPair])) expect(String(await buffer(bytes))).toBe('pair')
  await Array.fromAsync(helia.pins.add(readAsPair))
  const options = { signal: new AbortController().signal }
  const [block] = await Array.fromAsync(helia.blockstore.get(added, options))
  expect(await member.pins.list()).toHaveLength(3)

  // The very array that was read, with the very options.
  await helia.blockstore.put(added, block, options)
  for (const cid of cids) await member.files.remove(cid)
  await member.gc()
  expect(await Promise.all(cids.map((cid) => member.blocks.has(cid)))).toEqual([false, false, true])
})

test("a put pins what came from the broker by any way but this blockstore's own Helia", async () => {
  const [member] = (await testnet(1)).nodes
  const reader = await clientOf(member)
  const { blockstore } = reader
  const [helia, readOnly] = [await heliaOn(reader), await heliaOn(reader, {})]
  const [direct, copied] = [await member.blocks.put('direct'), await member.blocks.put('copied')]
  const options = {}
  await blockstore.has(direct, options)
  await blockstore.put(direct, await blockstore.broker.retrieve(direct, options), options)
  const [block] = await Array.fromAsync(readOnly.blockstore.get(copied, options))
  await helia.blockstore.put(copied, block, options)
  expect([await blockstore.has(direct), await blockstore.has(copied)]).toEqual([true, true])
})

test('a block that is copied here from a Helia with another blockstore is pinned, though the calls share their options', async () => {
  const [one, other] = await twoClients()
  const cid = await one.blocks.put('a block')
  const helia = await heliaOn(other, {})
  const options = {}
  expect(await other.blockstore.has(cid, options)).toBe(false)
  const [bytes] = await Array.fromAsync(helia.blockstore.get(cid, options))
  await other.blockstore.put(cid, bytes, options)
  expect(await other.pins.list()).toHaveLength(2)
})
