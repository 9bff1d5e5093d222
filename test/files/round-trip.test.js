import { randomBytes } from 'node:crypto'
import { Readable } from 'node:stream'
import * as fc from 'fast-check'
import { beforeEach, expect, test } from 'vitest'
import { UnavailableError } from '../../src/errors.ts'
import { createFiles } from '../../src/files/index.ts'
import { MAX_PATH_DEPTH } from '../../src/files/limits.ts'
import { bytesOf, MemoryBlocks } from '../support/memory-blocks.js'

const MIB = 2 ** 20
const ODD_NAMES = [
  '.hidden',
  '...',
  ' ',
  'ends\\',
  '\\',
  'a\\b',
  'line\nbreak',
  '\ufeffbom',
  'bom',
  '\ufeff',
  '日本語',
  'שלום',
  '🙂',
  'é',
  'e\u0301',
  '%2F',
  '?#',
  '__proto__',
  'x'.repeat(1024),
]

let blocks
let files
beforeEach(() => {
  blocks = new MemoryBlocks()
  files = createFiles(blocks)
})

async function contentsOf(entries) {
  const found = new Map()
  for await (const { type, path, target, content } of entries) {
    const text = type !== 'file' || typeof content === 'string' ? content : String(await bytesOf(content))
    if (path !== '') found.set(path, `${type} ${text ?? target ?? ''}`)
  }
  return found
}

test('every kind of content gives the same CID', async () => {
  const bytes = new TextEncoder().encode('héllo')
  const kinds = [
    bytes.buffer,
    'héllo',
    new Blob([bytes]),
    new Blob([bytes]).stream(),
    Readable.from(['hé', 'llo']),
    [bytes],
  ]
  const expected = String(await files.add(bytes))
  for (const content of kinds) expect(String(await files.add(content))).toBe(expected)
})

test('an empty file, link and folder come back as they went in', async () => {
  expect(await bytesOf(files.cat(await files.add([])))).toHaveLength(0)
  expect(await Array.fromAsync(files.ls(await files.addTree([])))).toEqual([])
  const link = await files.addTree([{ type: 'symlink', path: '', target: '\ufeff../nowhere' }])
  expect(await files.stat(link)).toMatchObject({ type: 'symlink', target: '\ufeff../nowhere' })
})

test('odd names round-trip as files and as folders, and can be looked up', async () => {
  const entries = ODD_NAMES.flatMap((name) => [
    { type: 'folder', path: name },
    { type: 'file', path: `${name}/${name}`, content: name },
  ])
  const cid = await files.addTree(entries)
  expect(await contentsOf(files.walk(cid))).toEqual(await contentsOf(entries))
  for (const name of ODD_NAMES) expect(String(await bytesOf(files.cat(`${cid}/${name}/${name}`)))).toBe(name)
})

test('a folder of 50,000 entries round-trips, and a lookup in it reads only a few blocks', async () => {
  const names = [...ODD_NAMES, ...Array.from({ length: 50_000 }, (_, i) => `file-${i}`)]
  const entries = names.map((path, i) => ({ type: 'file', path, content: String(i % 1000) }))
  const cid = await files.addTree(entries)
  const found = await contentsOf(files.walk(cid))
  expect(found.size).toBe(entries.length)
  expect(entries.filter(({ path, content }) => found.get(path) !== `file ${content}`)).toEqual([])

  blocks.gets = []
  expect(await files.stat(`${cid}/\ufeffbom`)).toMatchObject({ type: 'file', sizeBytes: 1 })
  expect(blocks.gets.length).toBeLessThan(8)
  await expect(files.stat(`${cid}/file-50000`)).rejects.toMatchObject({ name: 'NotFoundError' })
})

test('the deepest tree that can be stored can be walked and checked', async () => {
  const path = Array(MAX_PATH_DEPTH).fill('d').join('/')
  const cid = await files.addTree([{ type: 'file', path, content: 'bottom' }])
  expect((await contentsOf(files.walk(cid))).get(path)).toBe('file bottom')
  expect(await files.check(cid)).toMatchObject({ blocks: MAX_PATH_DEPTH + 1, missing: 0 })
})

test('a file whose size needs the 32nd bit can be read to its end', async () => {
  const content = [...Array(2048).fill(Buffer.alloc(MIB)), 'the end']
  const cid = await files.addTree([{ type: 'file', path: 'large', content }])
  expect(await files.stat(`${cid}/large`)).toMatchObject({ sizeBytes: 2 ** 31 + 7 })
  expect(String(await bytesOf(files.cat(`${cid}/large`, { offset: 2 ** 31 - 1 })))).toBe('\0the end')
})

test('any range of a file is exactly those bytes', async () => {
  const content = randomBytes(3 * MIB + 7)
  const cid = await files.add(content)
  const nearEdges = fc.tuple(fc.nat(4), fc.integer({ min: -8, max: 8 })).map(([n, by]) => Math.max(0, n * MIB + by))
  const property = fc.asyncProperty(nearEdges, nearEdges, async (offset, length) => {
    const read = await bytesOf(files.cat(cid, { offset, length }))
    return read.equals(content.subarray(offset, offset + length))
  })
  await fc.assert(property, { seed: 1 })

  blocks.gets = []
  await bytesOf(files.cat(cid, { offset: 2 * MIB, length: 10 }))
  expect(blocks.gets).toHaveLength(2)
})

test('ls gives the type and size of each entry, and a walk can be stored again', async () => {
  const cid = await files.addTree([
    { type: 'file', path: 'small', content: 'abc' },
    { type: 'file', path: 'big', content: randomBytes(MIB + 1) },
    { type: 'folder', path: 'folder' },
    { type: 'symlink', path: 'link', target: 'folder' },
  ])
  expect(await Array.fromAsync(files.ls(`/ipfs/${cid}/`))).toMatchObject([
    { name: 'big', type: 'file', sizeBytes: MIB + 1 },
    { name: 'folder', type: 'folder' },
    { name: 'link', type: 'symlink', target: 'folder' },
    { name: 'small', type: 'file', sizeBytes: 3 },
  ])
  expect(String(await files.addTree(files.walk(cid)))).toBe(String(cid))

  const unread = await Array.fromAsync(files.walk(cid))
  expect(unread.map(({ path }) => path)).toEqual(['', 'big', 'folder', 'link', 'small'])
  await expect(bytesOf(unread[1].content)).rejects.toThrow(/moved past "big"/)
  await expect(files.stat(`${cid}/link/inside`)).rejects.toThrow(/is a link to "folder"/)
  await expect(bytesOf(files.cat(cid))).rejects.toThrow(/is a folder, not a file/)
  await expect(bytesOf(files.cat(`${cid}/small`, { offset: -1 }))).rejects.toThrow(/offset must be a whole number/)
})

test('check counts each block once, and tells missing from unavailable', async () => {
  const content = randomBytes(2 * MIB)
  const cid = await files.addTree(['a', 'b'].map((path) => ({ type: 'file', path, content })))
  const leaf = blocks.puts[0].cid
  blocks.receiptFor = (block) => ({ copies: block.equals(leaf) ? 1 : 3 })
  expect(await files.check(cid)).toEqual({ blocks: 4, missing: 0, unavailable: 0, minCopies: 1 })

  blocks.lose(leaf)
  expect(await files.check(cid)).toEqual({ blocks: 4, missing: 1, unavailable: 0, minCopies: 0 })

  blocks.lose((await files.stat(`${cid}/a`)).cid)
  blocks.has = async () => Promise.reject(new UnavailableError('No holder answered.'))
  expect(await files.check(cid)).toEqual({ blocks: 2, missing: 1, unavailable: 1, minCopies: 0 })
})

const file = (path, content = '') => ({ type: 'file', path, content })

test.each([
  ['a name of ".."', [file('a/../b')], /is "\." or "\.\."/],
  ['an absolute path', [file('/a')], /is empty/],
  ['a NUL in a name', [file('a\0')], /NUL/],
  ['half a surrogate pair', [file('\ud800')], /not valid Unicode/],
  ['a name that is too long', [file('é'.repeat(513))], /longer than 1024 bytes/],
  ['a path that is too deep', [file(`${'d/'.repeat(MAX_PATH_DEPTH)}f`)], /nested more than 256 deep/],
  ['a repeated path', [file('a'), file('a')], /"a" comes twice/],
  ['a file used as a folder', [file('a'), file('a/b')], /"a" comes twice/],
  ['a folder that is entered again', [file('a/1'), file('b'), file('a/2')], /entries together/],
  ['entries beside a root file', [file(''), file('a')], /only entry/],
  ['a link to nothing', [{ type: 'symlink', path: 'a', target: '' }], /its target is empty/],
  ['an unknown type', [{ type: 'fifo', path: 'a' }], /must be "file", "folder" or "symlink"/],
  ['content that is not bytes', [file('a', 42)], /must be bytes/],
  ['a stream of numbers', [file('a', [1, 2])], /must give Uint8Arrays/],
])('%s is refused with the cause', async (_name, entries, message) => {
  await expect(files.addTree(entries)).rejects.toThrow(message)
})
