import { createCipheriv, createHash } from 'node:crypto'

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

export async function hashOf(chunks) {
  const hash = createHash('sha256')
  for await (const chunk of chunks) hash.update(chunk)
  return hash.digest('hex')
}

/** Reads to the end, and says how long it took and what came. */
export async function timeRead(open) {
  const start = performance.now()
  const hash = await hashOf(open())
  return { hash, seconds: (performance.now() - start) / 1000 }
}

export function checkHash(what, actual, expected) {
  if (actual !== expected) throw new Error(`${what} returned the wrong bytes: sha-256 ${actual}, not ${expected}.`)
}
