import { quote } from '../files/path.ts'
import type { ReusedRange } from '../index.ts'
import type { Progress, ReadItem } from './api.ts'
import { attempt } from './attempt.ts'
import { during, type Comparison } from './comparison.ts'
import type { FolderWriter, Staged } from './folder-writer.ts'
import { findBases, isIntact, type Base } from './known-content.ts'
import { PULL_BATCH } from './limits.ts'
import { modeToPull } from './modes.ts'
import { Yielder } from './yielder.ts'

/** Fetches files and links, but for the parts that files in the folder have already. */
export async function fetchFiles(
  comparison: Comparison,
  writer: FolderWriter,
  keys: string[],
  force: boolean,
): Promise<void> {
  const doubted = await fetchWith(findBases(comparison, keys), comparison, writer, keys, force)
  await fetchWith(new Map(), comparison, writer, doubted, force)
}

/**
 * Each batch is flushed, then renamed, and then recorded. Returns the keys that were not written because their bases
 * turned out not to have the content of their versions.
 */
async function fetchWith(
  bases: Map<string, Base>,
  comparison: Comparison,
  writer: FolderWriter,
  keys: string[],
  force: boolean,
): Promise<string[]> {
  const { parts, remote, report } = comparison
  const doubted: string[] = []
  if (keys.length === 0) return doubted
  const yielder = new Yielder(parts)
  const total = keys.reduce((sum, key) => sum + remote.get(key)!.size, 0)
  const newBatch = () => ({ staged: new Map<Staged, number>(), bytes: 0, begunAt: parts.clock.now() })
  let batch = newBatch()
  let [index, done, failed, volumeMode] = [0, 0, false, 0]

  /** The file that is being written has bytes from its base. */
  let reused = false

  function doubt(key: string): void {
    doubted.push(key)
    failed = true
  }

  async function copy(key: string, { offset, length }: ReusedRange): Promise<void> {
    reused = true
    let left = length
    for (const piece of piecesAt(comparison, bases.get(key)!.path, offset)) {
      const wanted = piece.subarray(0, left)
      failed = !attempt(comparison, key, () => writer.append(wanted))
      if (failed || (left -= wanted.length) === 0) return
      if (yielder.isDue) await yielder.yieldNow()
    }
    doubt(key)
  }

  function take(key: string, item: Exclude<ReadItem, ReusedRange>): void {
    if (item instanceof Uint8Array) return writer.append(item)
    if (item.type === 'folder') throw new Error('it has just become a folder in the volume.')
    if (item.type !== 'end') {
      volumeMode = item.mode
      return writer.begin(key, { ...item, mode: modeToPull(comparison, key, item, force) })
    }
    if (item.failure !== undefined) return report.fail(key, `Cannot pull ${quote(key)}: ${item.failure}`, item.kind)
    const staged = writer.finish()
    batch.staged.set(staged, volumeMode)
    batch.bytes += staged.remote.size
  }

  function isFull({ staged, bytes, begunAt }: typeof batch): boolean {
    return staged.size >= PULL_BATCH.files || bytes >= PULL_BATCH.bytes || parts.clock.now() - begunAt >= PULL_BATCH.ms
  }

  async function place(files: Map<Staged, number>): Promise<void> {
    if (files.size === 0) return
    await writer.flush([...files.keys()])
    // A program may have opened a file during the fetch. What it wrote to one that had been replaced would be lost.
    comparison.options.watching?.forgetOpenFiles()
    for (const [file, mode] of files) {
      attempt(comparison, file.key, () => {
        const { local, flushed } = writer.place(file)
        comparison.record(file.key, local, { version: file.remote.version, volumeMode: mode, hash: file.hash }, flushed)
        report.files++
        report.bytes += file.remote.size
      })
    }
    await comparison.save()
  }

  /** The next batch arrives while this one waits for the disk. */
  let placing = Promise.resolve()
  async function endBatch(): Promise<void> {
    const { staged } = batch
    batch = newBatch()
    const earlier = placing
    placing = earlier.then(() => place(staged))
    // Whoever ends the next batch hears of a failure.
    placing.catch(() => {})
    await earlier
  }

  function onItem(item: ReadItem, progress: Progress): void | Promise<void> {
    const key = keys[index]!
    if (!(item instanceof Uint8Array) && item.type === 'reuse') {
      progress({ done: (done += item.length), total })
      return failed ? undefined : copy(key, item)
    }
    if (reused && !failed && 'type' in item && item.type === 'end' && item.failure === undefined) {
      // The base is checked after it has been copied from, so that a change in between cannot go unnoticed.
      reused = false
      return isIntact(comparison, bases.get(key)!, yielder).then((intact) => {
        if (!intact) doubt(key)
        return onItem(item, progress)
      })
    }
    failed ||= !attempt(comparison, key, () => take(key, item))
    if (item instanceof Uint8Array) return progress({ done: (done += item.length), total })
    if (item.type !== 'end') return undefined
    writer.abandon()
    failed = reused = false
    index++
    if (isFull(batch)) return endBatch()
    return yielder.isDue ? yielder.yieldNow() : undefined
  }

  const wanted = keys.map((path) => {
    const base = bases.get(path)
    return base === undefined ? path : { path, base: { path: base.path, version: base.version } }
  })
  try {
    await during(parts, 'pulling', (progress) =>
      parts.volume.read(wanted, (item) =>
        'checkpoint' in item ? comparison.reach(item.checkpoint) : onItem(item, progress),
      ),
    )
  } finally {
    // An interrupted pull keeps the files that are whole.
    await endBatch()
    await placing
  }
  return doubted
}

/** A file's content from an offset on. It ends early if the file cannot be read. */
function* piecesAt(comparison: Comparison, key: string, offset: number): Generator<Uint8Array> {
  try {
    yield* comparison.parts.fs.read(comparison.diskPath(key), offset)
  } catch {
    // The caller finds the content too short, and fetches it instead.
  }
}
