// A checkpoint is a string that stands for a state of a table. A reader keeps one to detect a later rollback.

import { PastedForm } from '../access/pasted.ts'
import { decoding } from '../access/signatures.ts'
import type { RecordStore } from '../records/store.ts'
import { Checkpoint } from './pb/tables.ts'
import { commitsOf, NO_COMMITS, type Commits, type State } from './state.ts'

const FORM = new PastedForm('chk1', 'checkpoint', 'That is not a checkpoint: one begins with "chk1".')

/** Names a state by the commits that it has, so that a reader can later tell whether the table has gone back. */
export function formatCheckpoint(state: State): string {
  return FORM.format(Checkpoint.encode({ commits: commitsOf(state), lossAcceptedAtMs: state.lossAcceptedAtMs }))
}

export function parseCheckpoint(pasted: string): { commits: Commits; lossAcceptedAtMs: number } {
  const bytes = FORM.parse(pasted)
  const { commits = NO_COMMITS, lossAcceptedAtMs } = decoding('The checkpoint', () => Checkpoint.decode(bytes))
  return { commits, lossAcceptedAtMs }
}

/** Whether a state has every commit of a checkpoint, and has given up no rows since. */
export async function includesCheckpoint(store: RecordStore, state: State, pasted: string): Promise<boolean> {
  const { commits, lossAcceptedAtMs } = parseCheckpoint(pasted)
  if (state.lossAcceptedAtMs !== lossAcceptedAtMs) return false
  // The checkpoint's archives need no check: each archived commit comes before one of the commits in `dots`.
  const hasSeen = store.coverageOf(commitsOf(state))
  for (const dot of commits.dots) if (!(await hasSeen(dot))) return false
  return true
}
