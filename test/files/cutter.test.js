import { createCipheriv, createHash } from 'node:crypto'
import { expect, test } from 'vitest'
import { cutByContent, gearOf } from '../../src/files/cutter.ts'
import { CUT_BYTES } from '../../src/files/limits.ts'

const keyOf = (byte) => new Uint8Array(32).fill(byte)
const NOISE = createCipheriv('aes-256-ctr', keyOf(0), new Uint8Array(16)).update(Buffer.alloc(8 << 20))
const hashOf = (bytes) => createHash('sha256').update(bytes).digest('hex')

async function cut(content, { key = 1, pieceBytes = 1 << 20 } = {}) {
  async function* pieces() {
    for (let at = 0; at < content.length; at += pieceBytes) yield content.subarray(at, at + pieceBytes)
  }
  const chunks = []
  for await (const chunk of cutByContent(pieces(), gearOf(keyOf(key)))) chunks.push(Buffer.from(chunk))
  expect(Buffer.concat(chunks).equals(content)).toBe(true)
  return chunks
}

const sizesOf = async (...given) => (await cut(...given)).map(({ length }) => length)

test('the cuts depend on the content and the key, and not on the pieces that the content comes in', async () => {
  const sizes = await sizesOf(NOISE)
  // The cuts are part of the stored format: other ones would make every file new.
  expect(sizes.slice(0, 3)).toMatchInlineSnapshot(`
    [
      239610,
      208424,
      283349,
    ]
  `)
  expect(Math.min(...sizes.slice(0, -1))).toBeGreaterThanOrEqual(CUT_BYTES.least)
  expect(Math.max(...sizes)).toBeLessThanOrEqual(CUT_BYTES.most)
  for (const pieceBytes of [999, CUT_BYTES.most, NOISE.length])
    expect(await sizesOf(NOISE, { pieceBytes })).toEqual(sizes)
  expect((await sizesOf(NOISE, { key: 2 })).filter((size) => sizes.includes(size))).toEqual([])
})

test.for([0, 1, CUT_BYTES.most])('%i bytes are one chunk', async (length) => {
  expect(await sizesOf(NOISE.subarray(0, length))).toEqual([length])
})

test.for([0, 3_000_000, NOISE.length])('an insertion at %i changes one chunk', async (at) => {
  const known = new Set((await cut(NOISE)).map(hashOf))
  const edited = await cut(Buffer.concat([NOISE.subarray(0, at), Buffer.alloc(100, 7), NOISE.subarray(at)]))
  expect(edited.filter((chunk) => !known.has(hashOf(chunk)))).toHaveLength(1)
})

test('a run of zeros is one chunk over and over', async () => {
  expect(await sizesOf(Buffer.alloc(4 * CUT_BYTES.most))).toEqual(Array(4).fill(CUT_BYTES.most))
})
