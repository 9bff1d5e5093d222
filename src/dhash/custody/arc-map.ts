import { countWhile } from '../../ring/bisect.ts'
import { LAST_ID, type Arc, type Id } from '../../ring/id.ts'

/** A part of the ring in which all ids have one value, or none. */
export interface Piece<Value> {
  arc: Arc
  value: Value | undefined
}

/** A value for each id of the ring. Arcs split and join as hosts come and go, so it is not keyed by them. */
export class ArcMap<Value> {
  /** Each runs from the end of the one before. The last ends at `LAST_ID`, so none wraps round. */
  private runs: { through: Id; value: Value | undefined }[] = [{ through: LAST_ID, value: undefined }]

  constructor(private readonly same: (a: Value | undefined, b: Value | undefined) => boolean) {}

  get size(): number {
    return this.runs.length
  }

  at(id: Id): Value | undefined {
    return this.runs[this.indexOf(id)]!.value
  }

  /** The pieces that make up an arc, clockwise. */
  within(arc: Arc): Piece<Value>[] {
    const pieces: Piece<Value>[] = []
    for (let { after, through } of unwrapped(arc)) {
      let index = after === LAST_ID ? 0 : countWhile(this.runs, (run) => run.through <= after)
      do {
        const run = this.runs[index++]!
        const end = run.through < through ? run.through : through
        pieces.push({ arc: { after, through: end }, value: run.value })
        after = end
      } while (after !== through)
    }
    return pieces
  }

  set(arc: Arc, value: Value | undefined): void {
    for (const { after, through } of unwrapped(arc)) {
      const first = after === LAST_ID ? 0 : this.cutAt(after) + 1
      this.runs.splice(first, this.cutAt(through) - first + 1, { through, value })
      this.joinWithNext(first)
      this.joinWithNext(first - 1)
    }
  }

  private indexOf(id: Id): number {
    return countWhile(this.runs, ({ through }) => through < id)
  }

  /** Makes a run end at the id, and gives its index. */
  private cutAt(id: Id): number {
    const index = this.indexOf(id)
    const { through, value } = this.runs[index]!
    if (through !== id) this.runs.splice(index, 0, { through: id, value })
    return index
  }

  private joinWithNext(index: number): void {
    const [run, next] = [this.runs[index], this.runs[index + 1]]
    if (run !== undefined && next !== undefined && this.same(run.value, next.value)) this.runs.splice(index, 1)
  }
}

function unwrapped({ after, through }: Arc): Arc[] {
  if (after === LAST_ID || after < through) return [{ after, through }]
  return [
    { after, through: LAST_ID },
    { after: LAST_ID, through },
  ]
}
