import * as dagPb from '@ipld/dag-pb'
import { UnixFS } from 'ipfs-unixfs'
import { CID } from 'multiformats/cid'
import { identity } from 'multiformats/hashes/identity'
import { expect, test } from 'vitest'
import { createFiles } from '../../src/files/index.ts'
import { bytesOf, MemoryBlocks } from '../support/memory-blocks.js'

const blocks = new MemoryBlocks()
const files = createFiles(blocks)
const leaf = await blocks.put(Buffer.from('abc'))

function encode(header, Links = []) {
  return dagPb.encode(dagPb.prepare({ Data: new UnixFS(header).marshal(), Links }))
}

const store = async (bytes) => blocks.put(bytes, { codec: dagPb.code })
const node = async (header, links) => store(encode(header, links))
const linkTo = (Hash, Name = '', Tsize = 3) => ({ Hash, Name, Tsize })
const folder = async (...names) =>
  node(
    { type: 'directory' },
    names.map((name) => linkTo(leaf, name)),
  )
const shard = async (...links) => node({ type: 'hamt-sharded-directory', fanout: 256n }, links)
const file = async (blockSizes, ...parts) =>
  node(
    { type: 'file', blockSizes },
    parts.map((part) => linkTo(part)),
  )

async function nested(depth, inner, wrap) {
  let cid = inner
  for (let level = 0; level < depth; level++) cid = await wrap(cid)
  return cid
}

async function readAll(cid) {
  for await (const entry of files.walk(cid)) if (entry.type === 'file') await bytesOf(entry.content)
}

function withInvalidName() {
  const bytes = Buffer.from(encode({ type: 'directory' }, [linkTo(leaf, 'NAME')]))
  bytes[bytes.indexOf('NAME')] = 0xff
  return store(bytes)
}

test.each([
  ['bytes that are not dag-pb', () => store(Buffer.from('not protobuf')), /not a well-formed/],
  ['dag-pb that is not UnixFS', () => store(dagPb.encode({ Links: [] })), /no UnixFS header/],
  ['another codec', () => blocks.put(Buffer.from('{}'), { codec: 0x0129 }), /codec is 0x129/],
  ['a name of ".."', () => folder('..'), /the name "\.\." is/],
  ['a name with a slash', () => folder('../../etc/passwd'), /contains "\/"/],
  ['an empty name', () => folder(''), /is empty/],
  ['a name that is not UTF-8', withInvalidName, /not valid UTF-8/],
  ['a repeated name', () => folder('a', 'a'), /two entries named "a"/],
  ['a link with a NUL', () => node({ type: 'symlink', data: Buffer.from('a\0') }), /target contains a NUL/],
  ['a wrong size for a leaf', () => file([2n], leaf), /gives 2 bytes .* which has 3/],
  ['a wrong size for a subtree', async () => file([4n], await file([3n], leaf)), /gives 4 bytes .* which has 3/],
  ['a wrong size in a folder', () => node({ type: 'directory' }, [linkTo(leaf, 'a', 1)]), /gives 1 bytes/],
  ['too few sizes', () => file([3n], leaf, leaf), /2 parts but 1 sizes/],
  ['an impossible size', () => file([2n ** 60n], leaf), /impossibly large/],
  ['a folder as part of a file', async () => file([3n], await folder('a')), /is not file content/],
  ['a huge fanout', () => node({ type: 'hamt-sharded-directory', fanout: 2n ** 30n }), /fanout/],
  ['".." in a shard', () => shard(linkTo(leaf, '00..')), /the name "\.\." is/],
  ['one name in two slots', () => shard(linkTo(leaf, '00a'), linkTo(leaf, '01a')), /not in the slot/],
  ['a slot that is not hex', () => shard(linkTo(leaf, 'zza')), /slot of "zza" is invalid/],
  ['a file as a subshard', () => shard(linkTo(leaf, '00')), /does not lead to a shard/],
  ['an empty subshard', async () => shard(linkTo(await shard(), '00')), /empty shard/],
  ['endless shards', () => nested(10, leaf, (cid) => shard(linkTo(cid, '00'))), /nest too deeply/],
])('%s is invalid input, with the cause', async (_name, build, message) => {
  await expect(readAll(await build())).rejects.toMatchObject({
    name: 'InvalidInputError',
    message: expect.stringMatching(message),
  })
})

const inFolder = (data) => (cid) => node({ type: 'directory', data }, [linkTo(cid, 'd')])

test.each([
  ['folders nested too deeply', () => nested(257, leaf, inFolder()), /nested more than 256 deep/],
  ['a file nested too deeply', () => nested(1100, leaf, (cid) => file([3n], cid)), /more than 1024 blocks deep/],
  ['a nest of padded folders', () => nested(52, leaf, inFolder(Buffer.alloc(2_000_000))), /more than 96 MiB/],
])('%s is too large, with the limit', async (_name, build, message) => {
  await expect(readAll(await build())).rejects.toMatchObject({
    name: 'TooLargeError',
    message: expect.stringMatching(message),
  })
})

test('a tree of 2^60 empty parts is read and checked at once', async () => {
  const bomb = await nested(60, await file([]), (cid) => file([0n, 0n], cid, cid))
  expect(String(await bytesOf(files.cat(await file([0n, 3n], bomb, leaf))))).toBe('abc')
  expect(await files.check(bomb)).toMatchObject({ blocks: 61, missing: 0 })
})

test('a part that is inside its own CID needs no block', async () => {
  const cid = await file([2n, 3n], CID.createV1(leaf.code, identity.digest(Buffer.from('xy'))), leaf)
  expect(String(await bytesOf(files.cat(cid)))).toBe('xyabc')
  expect(await files.check(cid)).toMatchObject({ blocks: 2, missing: 0 })
})
