// The judge of one table's transactions. It knows nothing of registers: only what each call's function read and wrote,
// and what its caller was told, and when.
//
// Every transaction that writes also writes its own name to one row, and every transaction reads that row. So each run
// of a function names the run before it, and the runs form a tree. A history is strictly serializable if all the runs
// that callers were told of lie on one path of that tree, in the order of real time, and each read what the path gives.

export type Rows = Record<string, string>

/** One call of `transaction`, with its retries. */
export interface Call {
  name: string
  /** The last run that anyone had been told of when the call began. */
  after: Run
  /** The caller has been told that it had no effect. */
  refused?: true
  committed?: Run
}

/** One run of a function that wrote, and the table as it would leave it. */
export interface Run {
  name: string
  call: Call | undefined
  parent: Run | undefined
  depth: number
  read: Rows
  rows: Rows
}

export const LAST_RUN = 'last run'

export class SerialOrder {
  private readonly runs = new Map<string, Run>()
  /** The end of the path. */
  private tip: Run

  constructor(private readonly violate: (message: string) => void) {
    this.tip = { name: 'nothing', call: undefined, parent: undefined, depth: 0, read: {}, rows: {} }
  }

  begin(name: string): Call {
    return { name, after: this.tip }
  }

  /** Notes a run that has read these rows and makes these changes. It gives the rows to write, with the run's name. */
  write(call: Call, read: Rows, changes: Rows): Rows {
    const name = `${call.name}.${this.runs.size}`
    // A run that has read what no one run wrote fails the check of its reading, if it ever counts.
    const parent = this.runThatWrote(read) ?? this.tip
    const written = { ...changes, [LAST_RUN]: name }
    this.runs.set(name, { name, call, parent, depth: parent.depth + 1, read, rows: { ...read, ...written } })
    return written
  }

  /** The call has ended with the outcome of a run that read these rows, and wrote those, if any. */
  end(call: Call, read: Rows, written: Rows | undefined): void {
    const parent = this.runThatWrote(read)
    if (parent === undefined) return this.violate(`${call.name} has read the rows of no one run: ${describe(read)}`)
    if (parent.depth < call.after.depth)
      return this.violate(`${call.name} has missed ${call.after.name}, which was known before it began`)
    this.checkReading(call.name, read, parent)
    this.extendTo(written === undefined ? parent : this.runs.get(written[LAST_RUN]!)!)
    if (written === undefined) this.refuse(call)
  }

  /** The caller has been told that the call wrote nothing. */
  refuse(call: Call): void {
    call.refused = true
    if (call.committed !== undefined) this.violate(`${call.name} was told that it had no effect, and it has had`)
  }

  private runThatWrote(rows: Rows): Run | undefined {
    if (rows[LAST_RUN] !== undefined) return this.runs.get(rows[LAST_RUN])
    return ancestorAt(this.tip, 0)
  }

  private extendTo(run: Run): void {
    const [earlier, later] = run.depth <= this.tip.depth ? [run, this.tip] : [this.tip, run]
    if (ancestorAt(later, earlier.depth) !== earlier)
      return this.violate(`${earlier.name} and ${later.name} have both taken effect, and neither has seen the other`)
    for (let each = run; each.depth > this.tip.depth; each = each.parent!) {
      const call = each.call!
      this.checkReading(each.name, each.read, each.parent!)
      if (call.committed !== undefined) this.violate(`${call.name} has taken effect twice`)
      if (call.refused === true) this.violate(`${call.name} was told that it had no effect, and it has had`)
      call.committed = each
    }
    this.tip = later
  }

  private checkReading(name: string, read: Rows, { rows }: Run): void {
    if (describe(read) !== describe(rows))
      this.violate(`${name} has read ${describe(read)}, and the runs before it give ${describe(rows)}`)
  }
}

function ancestorAt(run: Run | undefined, depth: number): Run | undefined {
  while (run !== undefined && run.depth > depth) run = run.parent
  return run
}

function describe(rows: Rows): string {
  return JSON.stringify(Object.entries(rows).sort(([a], [b]) => (a < b ? -1 : 1)))
}
