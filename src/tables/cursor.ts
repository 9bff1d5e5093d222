// A cursor says which changes a follower of a table has been given. It is no place in a log, since concurrent commits
// have no order. It names states of the table instead, by their roots. See "Cursors" in protocols/tables.md.

import { PastedForm } from '../access/pasted.ts'
import { decoding } from '../access/signatures.ts'
import { InvalidInputError } from '../errors.ts'
import type { RecordStore } from '../records/store.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import type { Chunks } from './chunks.ts'
import { MAX_CURSOR_ROOT_BYTES } from './limits.ts'
import { Cursor, CursorContent, Root, type CursorState } from './pb/tables.ts'
import { commitsOf, decodeState, joinCommits, NO_COMMITS, type Commits, type State } from './state.ts'
import type { Tree } from './tree.ts'

const FORM = new PastedForm(
  'cur1',
  'cursor',
  'The option "since" is not a cursor. Give the cursor of a change as it was, which begins with "cur1".',
)
const SEALED_AS = 'cursor'

/** A state of the table, as a follower remembers it. */
export interface Remembered extends CursorState {
  /** Every commit that the state had seen. */
  commits: Commits
  /** Its rows, if they are at hand. Otherwise they have to be found through `roots`. */
  rows?: Tree
}

/**
 * A follower moves from one state to the next in order of key. So on the way it has the rows of `to` up to the key
 * `after`, and those of `from` beyond it.
 */
export interface Position {
  /** With none, it began with no rows. */
  from?: Remembered | undefined
  to?: Remembered | undefined
  after?: Uint8Array | undefined
  /** It may have a row with several concurrent values. */
  conflicts: boolean
}

/** What a cursor is good for. */
export interface Followed {
  store: RecordStore
  id: Id
  chunks: Chunks
  prefix: string
}

/** Remembers only which commits a state has seen. That is enough to find what has been added since. */
export function rememberCommits(state: State, count = 0): Remembered {
  const commits = commitsOf(state)
  return { roots: [Root.encode({ context: commits.dots, archives: commits.archives })], hasRows: false, count, commits }
}

/** Also remembers where the state's rows are. A merge exists only in memory, so it is named by the roots that it merged. */
export function rememberRows(state: State, count: number): Remembered {
  const roots = (state.mergedFrom ?? [state]).map(({ context, archives, rows, rowGaps }) =>
    Root.encode({ context, archives, rows: rows.top, rowGaps }),
  )
  const fits = roots.reduce((bytes, root) => bytes + root.length, 0) <= MAX_CURSOR_ROOT_BYTES
  return { ...rememberCommits(state, count), ...(fits && { roots, hasRows: true }), rows: state.rows }
}

/** It has keys in it, so in a private space it is sealed. */
export function formatCursor({ store, id, prefix }: Followed, position: Position): string {
  const content = CursorContent.encode({ ...position, prefix })
  const sealed = store.author.keys.cipher?.seal(SEALED_AS, content) ?? content
  return FORM.format(Cursor.encode({ table: fromHex(id), content: sealed }))
}

export async function parseCursor({ store, id, chunks, prefix }: Followed, pasted: string): Promise<Position> {
  const bytes = FORM.parse(pasted)
  const cursor = decoding('The cursor', () => Cursor.decode(bytes))
  if (toHex(cursor.table) !== id)
    throw new InvalidInputError('The cursor is that of another table or list, or of another space. Keep one for each.')
  const { keys } = store.author
  await keys.prepareToOpen([cursor.content])
  const opened = keys.cipher?.open(SEALED_AS, cursor.content) ?? cursor.content
  const content = decoding('The cursor', () => CursorContent.decode(opened))
  if (content.prefix !== prefix)
    throw new InvalidInputError(
      'The cursor was made with another prefix. Give the same one, or keep a cursor for each.',
    )

  const recall = (state: CursorState | undefined): Remembered | undefined =>
    state && {
      ...state,
      commits: state.roots.map((root) => commitsOf(decodeState(chunks, root))).reduce(joinCommits, NO_COMMITS),
    }
  return { from: recall(content.from), to: recall(content.to), after: content.after, conflicts: content.conflicts }
}
