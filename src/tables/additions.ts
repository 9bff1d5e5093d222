// Finds what has been written since an earlier state without that state's chunks, which may have been collected long
// ago. Each cell names its commit, so a cell is new if the earlier state had not seen that commit. Each link names the
// commit that wrote its chunk, and a chunk that the earlier state had seen has nothing new in it, so it is not read.

import type { RecordStore } from '../records/store.ts'
import { readAhead } from '../time/read-ahead.ts'
import { lostRows, type Cell, type Dot, type Link, type Row } from './chunks.ts'
import type { Remembered } from './cursor.ts'
import type { Difference } from './diff.ts'
import { RANGE_WINDOW_CHUNKS } from './limits.ts'
import { commitsOf, type State } from './state.ts'
import { reaches, type KeyRange } from './tree.ts'

type HasSeen = (dot: Dot) => Promise<boolean>

/** Compares the present state of a table with earlier ones. */
export class Additions {
  private readonly inPresent: HasSeen

  constructor(
    private readonly store: Pick<RecordStore, 'coverageOf'>,
    private readonly present: State,
  ) {
    this.inPresent = store.coverageOf(commitsOf(present))
  }

  /** Whether the present state has every commit of the other. Each archived commit comes before one of its `dots`. */
  async includes(other: Remembered | undefined): Promise<boolean> {
    for (const dot of other?.commits.dots ?? []) if (!(await this.inPresent(dot))) return false
    return true
  }

  /**
   * Whether every row that an earlier state had in the range still has a version from then. The present state can have
   * no such version that the earlier one lacked, so it is enough to count them.
   */
  async keepsRowsOf(earlier: Remembered | undefined, range: KeyRange): Promise<boolean> {
    if (earlier === undefined) return true
    if (!(await this.includes(earlier))) return false
    const hasSeen = this.seenBy(earlier)
    let kept = await this.present.rows.count(range)
    for await (const { cells } of this.unseenRows(hasSeen, range))
      if ((await seenAmong(cells, hasSeen)).length === 0) kept--
    return kept === earlier.count
  }

  /** The present rows that were written between two states, in order, with the versions that the second had seen. */
  async *between(from: Remembered | undefined, to: Remembered, range: KeyRange): AsyncGenerator<Difference> {
    const [seenBefore, seenAfter] = [this.seenBy(from), this.seenBy(to)]
    for await (const { key, cells } of this.unseenRows(seenBefore, range)) {
      const after = await seenAmong(cells, seenAfter)
      const before = await seenAmong(after, seenBefore)
      if (after.length > before.length) yield { key, before, after }
    }
  }

  /** A root of format 1 may have forgotten its oldest writers. What they wrote is taken to be in every state. */
  private seenBy(state: Remembered | undefined): HasSeen {
    if (state === undefined) return async () => false
    const covers = this.store.coverageOf(state.commits)
    return async (dot) => (await covers(dot)) || !(await this.inPresent(dot))
  }

  /** The rows in range of every chunk that may have something new. */
  private async *unseenRows(hasSeen: HasSeen, range: KeyRange): AsyncGenerator<Row> {
    const { chunks, top, gaps } = this.present.rows
    const matters = async ({ key, last, dot }: Link): Promise<boolean> =>
      reaches(range, key, last) && (dot === undefined || !(await hasSeen(dot)))
    for (const gap of gaps) if (await matters(gap)) throw lostRows(gap)

    async function* leavesUnder(links: Link[]): AsyncGenerator<Link> {
      for (const link of links) {
        if (!(await matters(link))) continue
        if (link.height === 0) yield link
        else yield* leavesUnder((await chunks.load(link)).children)
      }
    }
    const leaves = readAhead(leavesUnder(top === undefined ? [] : [top]), {
      admits: (_link, queued) => queued < RANGE_WINDOW_CHUNKS,
      load: (link) => chunks.load(link),
    })
    for await (const { rows } of leaves) yield* rows.filter(({ key }) => reaches(range, key, key))
  }
}

async function seenAmong(cells: Cell[], hasSeen: HasSeen): Promise<Cell[]> {
  const seen: Cell[] = []
  for (const cell of cells) if (await hasSeen(cell.dot)) seen.push(cell)
  return seen
}
