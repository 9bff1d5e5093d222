import { createCipheriv, createHash } from 'node:crypto'
import { exporter } from 'ipfs-unixfs-exporter'
import { importer } from 'ipfs-unixfs-importer'
import { expect, test } from 'vitest'
import { DagReader } from '../../src/files/dag-reader.ts'
import { createFiles } from '../../src/files/index.ts'
import { bytesOf, MemoryBlocks } from '../support/memory-blocks.js'

// The inputs and CIDs are the fixtures that Kubo and the other implementations of the profile share (IPIP-499).

const MIB = 2 ** 20

function* seededBytes(seed, length) {
  const cipher = createCipheriv('chacha20', createHash('sha256').update(seed).digest(), Buffer.alloc(16))
  const zeros = Buffer.alloc(MIB)
  for (let left = length; left > 0; left -= MIB) yield cipher.update(zeros.subarray(0, left))
}

function folderNearShardingSize(lastNameLength) {
  const alphabet = 'abcdefghijklmnopqrstuvwxyz01234567890-_'
  const [bytes] = seededBytes('hamt-unixfs-v1-2025', 65_536)
  const letters = Array.from(bytes, (byte) => alphabet[byte % alphabet.length]).join('')
  return Array.from({ length: 4766 }, (_, index) => ({
    type: 'file',
    path: letters.slice(index * 11, index * 11 + (index === 4765 ? lastNameLength : 11)),
    content: 'x',
  }))
}

const file = (content) => [{ type: 'file', path: '', content }]

test.each([
  ['a short file', () => file('hello world'), 'bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e'],
  ['an empty folder', () => [], 'bafybeiczsscdsbs7ffqz55asqdf3smv6klcw3gofszvwlyarci47bgf354'],
  [
    'one full chunk',
    () => file(seededBytes('chunk-v1-seed', MIB)),
    'bafkreiacndfy443ter6qr2tmbbdhadvxxheowwf75s6zehscklu6ezxmta',
  ],
  [
    'a chunk and a byte',
    () => file(seededBytes('chunk-v1-seed', MIB + 1)),
    'bafybeigmix7t42i6jacydtquhet7srwvgpizfg7gjbq7627d35mjomtu64',
  ],
  [
    'the largest flat folder',
    () => folderNearShardingSize(21),
    'bafybeic3h7rwruealwxkacabdy45jivq2crwz6bufb5ljwupn36gicplx4',
  ],
  [
    'the smallest sharded folder',
    () => folderNearShardingSize(22),
    'bafybeiegvuterwurhdtkikfhbxcldohmxp566vpjdofhzmnhv6o4freidu',
  ],
])('%s gets the CID that IPFS gives it', async (_name, entries, cid) => {
  expect(String(await createFiles(new MemoryBlocks()).addTree(entries()))).toBe(cid)
})

test('a file with two levels of index gets the CID that IPFS gives it', async () => {
  const blocks = new MemoryBlocks()
  blocks.before = async () => blocks.stored.clear()
  const cid = await createFiles(blocks).add(seededBytes('v1-2025-seed', 1024 * MIB + 1))
  expect(String(cid)).toBe('bafybeibdsi225ugbkmpbdohnxioyab6jsqrmkts3twhpvfnzp77xtzpyhe')
})

test('subfolders count towards the size at which a folder is sharded', async () => {
  const blocks = new MemoryBlocks()
  const entries = Array.from({ length: 1200 }, (_, i) => ({
    type: 'file',
    path: `${'n'.repeat(200)}${i}/f`,
    content: '',
  }))
  const root = await new DagReader(blocks).node(await createFiles(blocks).addTree(entries))
  expect(root.type).toBe('shard')
})

test("a nested tree gets the importer's own CID, and the IPFS exporter reads it", async () => {
  const blocks = new MemoryBlocks()
  const big = Buffer.concat([...seededBytes('nested', 2 * MIB + 5)])
  const cid = await createFiles(blocks).addTree([
    { type: 'file', path: 'a/b/big', content: big },
    { type: 'symlink', path: 'a/link', target: 'b/big' },
    { type: 'folder', path: 'empty' },
  ])
  const candidates = [{ path: 'a/b/big', content: big }, { path: 'a/link', link: 'b/big' }, { path: 'empty' }]
  const options = { profile: 'unixfs-v1-2025', wrapWithDirectory: true }
  const theirs = await Array.fromAsync(importer(candidates, { put: async (key) => key }, options))
  expect(String(cid)).toBe(String(theirs.at(-1).cid))

  const blockstore = {
    async *get(key) {
      yield await blocks.get(key)
    },
  }
  const exported = await exporter(theirs[0].cid, blockstore)
  expect((await bytesOf(exported.content())).equals(big)).toBe(true)
})

test("a folder with three levels of shards gets the importer's own CID", async () => {
  const content = Buffer.from('x')
  const paths = Array.from({ length: 7000 }, (_, i) => `ü-${i}`)
  const cid = await createFiles(new MemoryBlocks()).addTree(paths.map((path) => ({ type: 'file', path, content })))
  const options = { profile: 'unixfs-v1-2025', wrapWithDirectory: true }
  const candidates = paths.map((path) => ({ path, content }))
  const theirs = await Array.fromAsync(importer(candidates, { put: async (key) => key }, options))
  expect(String(cid)).toBe(String(theirs.at(-1).cid))
})

test('a file that IPFS stored with its older profile can be read', async () => {
  const blocks = new MemoryBlocks()
  const content = Buffer.concat([...seededBytes('old', 700_000)])
  const blockstore = { put: async (key, bytes) => blocks.put(bytes, { codec: key.code }) }
  const [{ cid }] = await Array.fromAsync(importer([{ content }], blockstore, { profile: 'unixfs-v0-2015' }))
  const read = await bytesOf(createFiles(blocks).cat(String(cid), { offset: 262_000, length: 300_000 }))
  expect(read.equals(content.subarray(262_000, 562_000))).toBe(true)
})
