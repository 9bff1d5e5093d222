import { quote } from '../files/path.ts'
import type { ReadItem } from './api.ts'
import { attempt } from './attempt.ts'
import { during, type Comparison } from './comparison.ts'
import type { FolderWriter, Staged } from './folder-writer.ts'
import { PULL_BATCH } from './limits.ts'
import { modeToPull } from './modes.ts'

/** Fetches files and links. Each batch is flushed, then renamed, and then recorded. */
export async function fetchFiles(
  comparison: Comparison,
  writer: FolderWriter,
  keys: string[],
  force: boolean,
): Promise<void> {
  const { parts, remote, report } = comparison
  if (keys.length === 0) return
  const total = keys.reduce((sum, key) => sum + remote.get(key)!.size, 0)
  const newBatch = () => ({ staged: new Map<Staged, number>(), bytes: 0, begunAt: parts.clock.now() })
  let batch = newBatch()
  let [index, done, failed, volumeMode] = [0, 0, false, 0]

  function take(key: string, item: ReadItem): void {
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

  try {
    await during(parts, 'pulling', (progress) =>
      parts.volume.read(keys, (item) => {
        if ('checkpoint' in item) return comparison.reach(item.checkpoint)
        const key = keys[index]!
        failed ||= !attempt(comparison, key, () => take(key, item))
        if (item instanceof Uint8Array) return progress({ done: (done += item.length), total })
        if (item.type !== 'end') return undefined
        writer.abandon()
        failed = false
        index++
        return isFull(batch) ? endBatch() : undefined
      }),
    )
  } finally {
    // An interrupted pull keeps the files that are whole.
    await endBatch()
    await placing
  }
}
