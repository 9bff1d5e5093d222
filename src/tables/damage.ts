// Finding the chunks that a table has lost, and accepting their loss.

import { compare } from 'uint8arrays/compare'
import { BLOCK } from '../blocks/kind.ts'
import type { Receipt } from '../dhash/client/write.ts'
import { keyOf } from '../dhash/entry.ts'
import type { RecordStore } from '../records/store.ts'
import { toHex } from '../ring/hash.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { Link } from './chunks.ts'
import { doubtAboutLoss } from './doubt-about-loss.ts'
import { FETCHES_AT_ONCE } from './limits.ts'
import type { Access, TableStore } from './store.ts'
import type { Tree } from './tree.ts'

/**
 * Has the holders verify each chunk of a tree. Returns the lost chunks, and the fewest copies that any other chunk has.
 * Fails as unavailable if a missing chunk could be on a host that is away.
 */
export async function checkChunks(
  store: RecordStore,
  { chunks, top, gaps }: Tree,
  signal: AbortSignal | undefined,
  onlyKeys?: Uint8Array[],
): Promise<{ lost: Link[]; minCopies: number }> {
  const report = { lost: [...gaps], minCopies: Infinity }
  for (let level = top === undefined ? [] : [top]; level.length > 0;) {
    const checked = readAhead(level, {
      admits: (_link, queued) => queued < FETCHES_AT_ONCE,
      async load(link) {
        const options = { what: 'a part of the table', signal }
        const copies = link.unwritten ? Infinity : await store.dhash.copies(keyOf(toHex(link.id), BLOCK), options)
        return { link, copies, children: copies === 0 || link.height === 0 ? [] : (await chunks.load(link)).children }
      },
    })
    level = []
    for await (const { link, copies, children } of checked) {
      if (copies === 0) report.lost.push(link)
      else report.minCopies = Math.min(report.minCopies, copies)
      level.push(...children.filter((child) => onlyKeys?.some((key) => spans(child, key)) ?? true))
    }
  }
  if (report.lost.length > gaps.length) chunks.forget()
  const doubt = report.lost.length === 0 ? undefined : await doubtAboutLoss(store, report.lost)
  if (doubt !== undefined) throw doubt
  return report
}

function spans({ key: first, last }: Link, key: Uint8Array): boolean {
  return compare(first, key) <= 0 && compare(key, last) <= 0
}

/** Gives up, for good, the rows that the ring has lost, so that the rest reads without errors. */
export function acceptLoss(table: TableStore, signal: AbortSignal | undefined, { w }: Access): Promise<Receipt> {
  return table.host.withStore(signal, async (store) => {
    const { lost } = await checkChunks(store, (await table.read(signal)).rows, signal)
    const { receipt } = await table.commit(
      signal,
      async (draft) => {
        for (const link of lost) await draft.cut(link)
        draft.acceptLoss()
      },
      { w, proven: true },
    )
    return receipt
  })
}
