// A volume's snapshots as they are stored, and how one is picked by its id or by a time.

import { InvalidInputError, NotFoundError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { firstDotOf, signerOf } from '../tables/attestations.ts'
import type { Cell, Row } from '../tables/chunks.ts'
import { dateOf } from '../tables/draft.ts'
import { FUTURE_MS } from '../tables/limits.ts'
import type { State } from '../tables/state.ts'
import { readableFirst, Tree } from '../tables/tree.ts'
import type { Moment, VolumeSnapshot } from './api.ts'
import { entriesIn } from './reserved.ts'

const ID_DIGITS = 20

export interface Snapshot {
  id: string
  atMs: number
  cell: Cell
  rows: Tree
}

/** Newest first. If part of the history is lost, it yields the rest and then fails. */
export async function* snapshotsOf({ history }: State, nowMs: number): AsyncGenerator<Snapshot> {
  let laterMs = nowMs
  for await (const row of readableFirst((onLost) => history.rows({ reverse: true }, onLost))) {
    const snapshot = snapshotIn(history, row)
    // A snapshot that a wrong clock has dated in the future is shown with the date of the snapshot after it.
    laterMs = snapshot.atMs > nowMs + FUTURE_MS ? laterMs : snapshot.atMs
    yield { ...snapshot, atMs: laterMs }
  }
}

export function signerOfSnapshot({ cell }: Snapshot): VolumeSnapshot['author'] {
  // A cell that was signed as a row, or under another key, is not its signer's snapshot.
  return cell.rows === undefined || cell.writtenAs?.key !== undefined ? undefined : signerOf(cell)
}

export async function describe(snapshot: Snapshot): Promise<VolumeSnapshot> {
  const { id, atMs, rows } = snapshot
  const author = signerOfSnapshot(snapshot)
  return { id, atMs, entries: await entriesIn(rows), ...(author && { author }) }
}

export async function snapshotAt(state: State, moment: Moment, nowMs: number): Promise<Snapshot> {
  if (typeof moment === 'string') return snapshotById(state, moment)
  const atMs = moment instanceof Date || typeof moment === 'number' ? new Date(moment).getTime() : NaN
  if (Number.isNaN(atMs))
    throw new InvalidInputError('A snapshot is picked by its id, by a Date, or by a time in milliseconds.')
  let later: Snapshot | undefined
  for await (const snapshot of snapshotsOf(state, nowMs)) {
    // Concurrent commits get the snapshot of their merge only with the next commit. Until then the present stands for it.
    if (snapshot.atMs <= atMs) return later === undefined ? { ...snapshot, rows: state.rows } : snapshot
    later = snapshot
  }
  const oldest = later === undefined ? '' : ` Its oldest is ${later.id}, from ${new Date(later.atMs).toISOString()}.`
  throw new NotFoundError(`The volume keeps no snapshot from as early as ${new Date(atMs).toISOString()}.${oldest}`)
}

/** Any start of an id will do, if no other id has it. */
export async function snapshotById({ history }: State, given: string): Promise<Snapshot> {
  const start = given.trim().toLowerCase()
  const found: Row[] = []
  if (/^[\da-f]+$/.test(start) && start.length <= ID_DIGITS) {
    const range = { gte: fromHex(start.padEnd(ID_DIGITS, '0')), lt: fromHex(start.padEnd(ID_DIGITS + 2, 'f')) }
    for await (const row of history.rows({ ...range, limit: 2 })) found.push(row)
  }
  if (found.length === 0)
    throw new NotFoundError(`The volume keeps no snapshot ${quote(start)}. Its log has their ids.`)
  if (found.length > 1)
    throw new InvalidInputError(`The ids of several snapshots begin with ${quote(start)}. Give more of one.`)
  return snapshotIn(history, found[0]!)
}

function snapshotIn({ chunks }: Tree, { key, cells }: Row): Snapshot {
  const cell = cells[0]!
  return { id: toHex(key), atMs: dateOf(firstDotOf(cell)), cell, rows: new Tree(chunks, cell.rows) }
}
