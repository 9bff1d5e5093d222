// A volume's snapshots: listing them, finding an old version of a file, restoring one, and comparing two states.

import { equals } from 'uint8arrays/equals'
import { NotFoundError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { textOf } from '../records/author.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { firstDotOf, signerOf } from '../tables/attestations.ts'
import { lostRows, type Link } from '../tables/chunks.ts'
import { diff, type Difference } from '../tables/diff.ts'
import { dateOf, type Change } from '../tables/draft.ts'
import { FUTURE_MS } from '../tables/limits.ts'
import type { State } from '../tables/state.ts'
import { readableFirst, Tree } from '../tables/tree.ts'
import type { VolumeEvent, VolumeSnapshot } from './api.ts'
import { itemsOf } from './conflicts.ts'
import { carryOf, putOf, versionOf, type Item } from './item.ts'
import { BATCH, VERSION_SNAPSHOTS } from './limits.ts'
import type { VolumeStore } from './store.ts'
import { VolumeView } from './view.ts'

export async function* log({ history }: State, nowMs: number): AsyncGenerator<VolumeSnapshot> {
  let laterMs = nowMs
  for await (const { key, cells } of readableFirst((onLost) => history.rows({ reverse: true }, onLost))) {
    const cell = cells[0]!
    const { rows } = cell
    const dot = firstDotOf(cell)
    // A cell that was signed as a row, or under another key, is not its signer's snapshot.
    const author = rows === undefined || cell.writtenAs?.key !== undefined ? undefined : signerOf(cell)
    // A snapshot that a wrong clock has dated in the future is shown with the date of the snapshot after it.
    const atMs = dateOf(dot) > nowMs + FUTURE_MS ? laterMs : dateOf(dot)
    laterMs = atMs
    // The root has a row too.
    yield { id: toHex(key), atMs, entries: Math.max(0, (rows?.count ?? 0) - 1), ...(author && { author }) }
  }
}

/** One version of what is or lately was at a path. */
export async function findVersion(
  { rows, history }: State,
  path: string,
  version: string,
  signal: AbortSignal | undefined,
): Promise<Item | undefined> {
  async function* trees(): AsyncGenerator<Tree> {
    yield rows
    for await (const { cells } of history.rows({ reverse: true, limit: VERSION_SNAPSHOTS }))
      yield new Tree(history.chunks, cells[0]!.rows)
  }
  for await (const tree of trees()) {
    signal?.throwIfAborted()
    const item = await new VolumeView(tree).find(path)
    if (item !== undefined && versionOf(item) === version) return item
  }
  return undefined
}

export async function restore(store: VolumeStore, id: string, signal: AbortSignal | undefined): Promise<number> {
  const state = await store.state(signal)
  const batch = { changes: [] as Change[], bytes: 0 }
  const copies: Change[] = []
  let changed = 0

  async function commit(changes: Change[]): Promise<void> {
    await store.commit(signal, async (_view, draft) => {
      // A snapshot's files are sure to be pinned only while it is kept, so this fails if it has been dropped.
      await rowsOf(draft.state, id)
      return changes
    })
    changed += changes.length
    Object.assign(batch, { changes: [], bytes: 0 })
  }

  // Rows that the present has lost come back from the snapshot. A snapshot that has lost some cannot be restored.
  const onLost = (link: Link, side: 'before' | 'after'): void => {
    if (side === 'after') throw lostRows(link)
  }
  for await (const difference of diff(state.rows, await rowsOf(state, id), onLost)) {
    signal?.throwIfAborted()
    const [now, [item, ...others]] = sidesOf(difference)
    const same = now.length === 1 && item !== undefined && others.length === 0 && sameRow(item, now[0]!)
    if (same || difference.key.length === 0) continue
    // Conflict copies are written last, because a later difference may remove the same paths.
    copies.push(...others.map(carryOf))
    const change = item === undefined ? { key: new Uint8Array(difference.key) } : carryOf(item)
    batch.bytes += change.key.length + (change.value?.length ?? 0)
    if (batch.changes.push(change) >= BATCH.changes || batch.bytes >= BATCH.bytes) await commit(batch.changes)
  }
  if (batch.changes.length + copies.length > 0) await commit([...batch.changes, ...copies])
  return changed
}

/** The paths that differ between two states. */
export async function* eventsBetween(before: Tree, after: Tree): AsyncGenerator<VolumeEvent> {
  for await (const difference of diff(before, after, () => undefined)) {
    const [was, is] = sidesOf(difference).map((items) => new Map(items.map((item) => [item.path, versionOf(item)])))
    for (const filename of new Set([...was!.keys(), ...is!.keys()])) {
      if (was!.get(filename) === is!.get(filename)) continue
      yield { eventType: was!.has(filename) && is!.has(filename) ? 'change' : 'rename', filename }
    }
  }
}

/** Whether two items are alike in metadata too, which `versionOf` leaves out. */
function sameRow(a: Item, b: Item): boolean {
  return versionOf(a) === versionOf(b) && equals(putOf(a).value!, putOf(b).value!)
}

function sidesOf({ key, before, after }: Difference): [Item[], Item[]] {
  const text = textOf(key)
  return [itemsOf(text, before), itemsOf(text, after)]
}

async function rowsOf({ history }: State, id: string): Promise<Tree> {
  const bare = String(id).trim().toLowerCase()
  const row = /^[\da-f]{20}$/.test(bare) ? await history.get(fromHex(bare)) : undefined
  if (row === undefined) throw new NotFoundError(`The volume keeps no snapshot ${quote(bare)}. Its log has their ids.`)
  return new Tree(history.chunks, row.cells[0]!.rows)
}
