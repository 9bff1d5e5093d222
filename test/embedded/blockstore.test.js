import { randomBytes } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import { unixfs } from '@helia/unixfs'
import { CID } from 'multiformats/cid'
import { sha256, sha512 } from 'multiformats/hashes/sha2'
import { expect, test } from 'vitest'
import { clientOf, testnet } from '../support/nodes.js'

const cidOf = async (bytes, hasher = sha256) => CID.createV1(0x55, await hasher.digest(bytes))

async function twoClients() {
  const [member] = (await testnet(3)).nodes
  return [await clientOf(member), await clientOf(member)]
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
