import { textOf } from '../records/author.ts'
import { toHex } from '../ring/hash.ts'
import type { Cell } from '../tables/chunks.ts'
import { diff } from '../tables/diff.ts'
import type { State } from '../tables/state.ts'
import { reaches, Tree } from '../tables/tree.ts'
import type { VolumeUsage } from './api.ts'
import { itemIn } from './item.ts'
import { isReserved, reservedKey, startingWith } from './reserved.ts'

/** Skips a lost chunk, which takes no space. */
const passOver = (): void => undefined

/**
 * Adds up the sizes of a volume's files. It reads the present rows in full, and then only the rows in which each
 * snapshot differs from the one after it. The old versions of objects count as history.
 */
export async function usage({ rows, history }: State, signal: AbortSignal | undefined): Promise<VolumeUsage> {
  // Equal files share their blocks. Content that is in a row is stored again with each row.
  const counted = new Set<string>()
  function bytesOf(key: Uint8Array, cells: Cell[]): number {
    signal?.throwIfAborted()
    if (isReserved(key) && !reaches(startingWith(reservedKey('version')), key, key)) return 0
    let bytes = 0
    for (const cell of cells) {
      const name = cell.file && toHex(cell.file.subarray(-8))
      if (name !== undefined && counted.has(name)) continue
      if (name !== undefined) counted.add(name)
      bytes += itemIn(textOf(key), cell).size
    }
    return bytes
  }

  const total = { liveBytes: 0, historyBytes: 0 }
  for await (const { key, cells } of rows.rows({}, passOver))
    total[isReserved(key) ? 'historyBytes' : 'liveBytes'] += bytesOf(key, cells)
  let later = rows
  for await (const { cells } of history.rows({ reverse: true }, passOver)) {
    const earlier = new Tree(history.chunks, cells[0]!.rows)
    for await (const { key, after } of diff(later, earlier, passOver)) total.historyBytes += bytesOf(key, after)
    later = earlier
  }
  return total
}
