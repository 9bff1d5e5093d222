import { createCipheriv, createHash } from 'node:crypto'
import { timed } from './load.js'

export const KiB = 1024
export const MiB = 1024 * KiB

/** Bytes that depend only on the seed and never repeat, so that no system gains from storing equal blocks once. */
export function* contentOf({ seed, sizeBytes }) {
  const cipher = createCipheriv('aes-256-ctr', createHash('sha256').update(seed).digest(), Buffer.alloc(16))
  const zeros = Buffer.alloc(Math.min(sizeBytes, MiB))
  for (let done = 0; done < sizeBytes; done += MiB) yield cipher.update(zeros.subarray(0, sizeBytes - done))
}

export function bytesOf(content) {
  return Buffer.concat([...contentOf(content)])
}

export async function bytesIn(chunks) {
  return Buffer.concat(await Array.fromAsync(chunks))
}

/** The files of a flat folder, as `[name, bytes]`. */
export function filesOf({ seed, count, fileBytes }) {
  return Array.from({ length: count }, (_, index) => [
    `file-${index}`,
    bytesOf({ seed: `${seed} ${index}`, sizeBytes: fileBytes }),
  ])
}

export async function hashOf(chunks) {
  const hash = createHash('sha256')
  for await (const chunk of chunks) hash.update(chunk)
  return hash.digest('hex')
}

/** Reads to the end, and says how long it took and what came. */
export async function timeRead(open) {
  const { result, seconds } = await timed(() => hashOf(open()))
  return { hash: result, seconds }
}

/** Covers every name and byte, in whatever order the files came. */
export function hashOfFiles(files) {
  return hashOf(files.toSorted(([a], [b]) => (a < b ? -1 : 1)).flatMap(([name, bytes]) => [`/${name}/`, bytes]))
}

/** Like `timeRead`, for a call that resolves to a folder's files. */
export async function timeFolderRead(read) {
  const { result, seconds } = await timed(read)
  return { hash: await hashOfFiles(result), seconds }
}

export function checkHash(what, actual, expected) {
  if (actual !== expected) throw new Error(`${what} returned the wrong bytes: sha-256 ${actual}, not ${expected}.`)
}
