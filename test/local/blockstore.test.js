import { randomBytes } from 'node:crypto'
import { unixfs } from '@helia/unixfs'
import { CID } from 'multiformats/cid'
import { expect, test } from 'vitest'
import { ABSENT, testnet } from '../support/nodes.js'

test("every space has a blockstore that keeps Helia's CIDs, and a private one hides its blocks", async () => {
  const ring = await testnet(1)
  const [[owner], other] = [ring.nodes, await ring.client()]
  for (const open of [true, false]) {
    const space = await owner.spaces.create(`helia ${open}`, { public: open })
    const bytes = randomBytes(2_500_000)
    const cid = await unixfs(space).addBytes(bytes)
    expect(await space.blockstore.has(cid)).toBe(true)
    expect(await other.blocks.has(cid)).toBe(open)
    const theirs = await other.spaces.open(space.share())
    expect(Buffer.concat(await Array.fromAsync(unixfs(theirs).cat(cid))).equals(bytes)).toBe(true)
    await expect(Array.fromAsync(theirs.blockstore.get(CID.parse(ABSENT)))).rejects.toMatchObject({
      name: 'NotFoundError',
    })
    await expect(unixfs(theirs).addBytes(randomBytes(10))).rejects.toThrow(/read token/)
  }
})

test("a block stays readable by its CID when another writer's copy of it is freed", async () => {
  const ring = await testnet(1)
  const [[owner], other] = [ring.nodes, await ring.client()]
  const space = await owner.spaces.create('helia')
  const bytes = randomBytes(1000)
  const cid = await unixfs(space).addBytes(bytes)
  // The block has another ciphertext under the new key.
  await space.unshare(space.share())
  const theirs = await other.spaces.open(space.share({ write: true }))
  await unixfs(theirs).addBytes(bytes)
  let theirPin
  await theirs.blocks.put(bytes, { onPin: (pin) => (theirPin = pin) })
  await space.pins.remove(theirPin)
  expect((await owner.gc()).freedBytes).toBeGreaterThan(bytes.length)
  expect(bytes.equals(Buffer.concat(await Array.fromAsync(space.blockstore.get(cid))))).toBe(true)
})
