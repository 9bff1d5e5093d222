import { createHash } from 'node:crypto'
import { mkdtemp, readdir, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { openDiskEngine } from '../../src/storage/disk-engine.ts'
import { MAX_INLINE_BODY_BYTES } from '../../src/storage/disk/limits.ts'

export const EVERYTHING = { after: '', through: 'f'.repeat(66) }

/** The smallest body that the disk engine keeps as a file. */
export const LARGE = MAX_INLINE_BODY_BYTES + 1

function bytesOf(seed, length) {
  return new Uint8Array(createHash('shake128', { outputLength: length }).update(seed).digest())
}

/** It is never a local key. */
export function keyOf(seed) {
  return Buffer.from(bytesOf(`key ${seed}`, 33))
    .toString('hex')
    .replace(/fe$/, 'fd')
}

export function headOf(seed, stateBytes = 20) {
  return { state: bytesOf(`state ${seed}`, stateBytes), digest: bytesOf(`digest ${seed}`, 16) }
}

export function entryOf(seed, bodyBytes = 100) {
  return { ...headOf(seed), body: bytesOf(`body ${seed}`, bodyBytes) }
}

/** An entry in a form that compares quickly and prints briefly. */
export function brief(entry) {
  if (typeof entry !== 'object') return entry
  const hashOf = (bytes) => `${bytes.length}:${createHash('sha1').update(bytes).digest('hex')}`
  return Object.fromEntries(Object.entries(entry).map(([name, bytes]) => [name, bytes && hashOf(bytes)]))
}

/** What `summarize` must say about these entries. */
export function summaryOf(entries) {
  const fingerprint = new Uint8Array(16)
  for (const { digest } of entries) digest.forEach((byte, i) => (fingerprint[i] ^= byte))
  return { count: entries.length, fingerprint }
}

export async function scratchFolder() {
  const folder = await mkdtemp(join(tmpdir(), 'ringstore-storage-'))
  onTestFinished(() => rm(folder, { recursive: true, force: true }))
  return folder
}

/** A disk engine that is closed when the test ends. */
export async function openOnDisk(dataDir) {
  const engine = await openDiskEngine(dataDir ?? (await scratchFolder()))
  onTestFinished(() => engine.close())
  return engine
}

export async function bodyFiles(dataDir) {
  const found = await readdir(join(dataDir, 'store', 'bodies'), { recursive: true, withFileTypes: true })
  return found.filter((item) => item.isFile()).map((item) => join(item.parentPath, item.name))
}
