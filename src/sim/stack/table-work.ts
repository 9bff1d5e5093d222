import { NotFoundError } from '../../errors.ts'
import type { Table, TableChange, TableReader } from '../../tables/api.ts'
import { Model, type Answer } from './model.ts'
import { CLOCK_ERROR_MS, GRACE_MS } from './periods.ts'
import type { SharedSpace, User } from './user.ts'
import {
  someOpenMode,
  contentOf,
  LARGE_BYTES,
  OPEN_MODES,
  someKey,
  valueIn,
  type OpenMode,
  type WorkloadContext,
  type Workload,
} from './workload.ts'

/** Enough rows of `ROW_BYTES` to fill a few chunks. */
const KEYS = 60
const ROW_BYTES = 900

/**
 * Reads and changes the rows of one table while its garbage is collected. The model checks every answer. A row depends
 * on many blocks and records, so the loss of any entry excuses the writes that began before it.
 */
export class TableWork implements Workload {
  readonly model: Model
  private readonly keys = Array.from({ length: KEYS }, (_, index) => `k${index}`)
  /** In some histories the table is destroyed now and then, and used again. */
  private readonly destroys: boolean
  private destroyTried = false
  private space!: SharedSpace

  constructor(private readonly context: WorkloadContext) {
    const { world, facts } = context
    this.model = new Model(world, facts, 'table', { lastLossAt: () => facts.lastLossAt(), degradedMayMiss: true })
    this.destroys = world.timeline.random() < 0.15
  }

  async prepare(user: User): Promise<void> {
    this.space = await user.createSpace('tables', { public: this.context.public })
    await this.write(user, 'strict', this.keys)
  }

  async use(user: User): Promise<void> {
    const { world } = this.context
    const mode = someOpenMode(world)
    const key = someKey(world, KEYS)
    const action = world.timeline.random()
    if (action < 0.3) await this.get(user, mode, key)
    else if (action < 0.42) await this.range(user, mode, OPEN_MODES[mode].claim)
    else if (action < 0.45) await this.readOldSnapshot(user)
    else if (action < 0.6) await this.update(user, mode, key)
    else if (action < 0.63 && this.destroys && !user.byToken) await this.clear(user)
    else if (action < 0.9) await this.write(user, mode, [key])
    else await this.write(user, mode, [...new Set([key, someKey(world, KEYS), someKey(world, KEYS)])])
  }

  writeOnce(user: User): Promise<void> {
    return this.write(user, 'strict', ['k0'])
  }

  async check(user: User): Promise<string[]> {
    return [...(await this.range(user, 'strict', 'final')).values()].flat()
  }

  async clear(user: User): Promise<void> {
    this.destroyTried = true
    const table = await this.open(user, 'strict')
    const writes = this.keys.map((key) => this.model.begin(user, { key, saw: 'blind', deleting: true }))
    await this.model.recordOutcome(
      writes,
      table.destroy().then(() => ({ degraded: false })),
    )
  }

  private open(user: User, mode: OpenMode): Promise<Table> {
    return user.handle(`table ${mode}`, async () =>
      (await user.space(this.space)).tables.open('table', { graceMs: GRACE_MS, ...OPEN_MODES[mode].options }),
    )
  }

  private async get(user: User, mode: OpenMode, key: string): Promise<void> {
    const table = await this.open(user, mode)
    const askedAt = this.context.world.timeline.now()
    const values = new Map([[key, (await table.getAll(key)).map(valueIn)]])
    this.model.checkAnswer({ user, askedAt, values, claim: OPEN_MODES[mode].claim })
  }

  private async range(user: User, mode: OpenMode, claim: Answer['claim']): Promise<Answer['values']> {
    const table = await this.open(user, mode)
    const askedAt = this.context.world.timeline.now()
    const values = await this.rowsOf(table)
    this.model.checkAnswer({ user, askedAt, values, claim })
    return values
  }

  /**
   * Tests the promise that a snapshot stays readable for the grace period, by reading one near the end of that period.
   */
  private async readOldSnapshot(user: User): Promise<void> {
    const { world, facts } = this.context
    const { timeline } = world
    const table = await this.open(user, 'strict')
    const [askedAt, takenAtMs] = [timeline.now(), timeline.wallMs()]
    const snapshot = await table.snapshot()
    await user.wait(0.8 * GRACE_MS)
    try {
      this.model.checkAnswer({ user, askedAt, values: await this.rowsOf(snapshot), claim: 'current' })
    } catch (error) {
      // "Not found" is excused if wrong clocks agreed, if the period has in fact run out (after a pause or a leap), or
      // if someone has begun to destroy the table.
      const mayBeFreed = facts.wrongClocksAgreed || timeline.wallMs() > takenAtMs + GRACE_MS - CLOCK_ERROR_MS
      if (!(error instanceof NotFoundError && (mayBeFreed || this.destroyTried))) throw error
    }
  }

  private async rowsOf(table: TableReader<Uint8Array>): Promise<Answer['values']> {
    const rows = new Map(this.keys.map((key): [string, string[]] => [key, []]))
    for await (const { key, values } of table.range()) rows.set(key, values.map(valueIn))
    return rows
  }

  private async update(user: User, mode: OpenMode, key: string): Promise<void> {
    const table = await this.open(user, mode)
    const write = this.model.begin(user, { key, saw: [] })
    const merge = (values: Uint8Array[]): Uint8Array => {
      write.saw = values.map(valueIn)
      return this.padded(write.value!)
    }
    await this.model.recordOutcome([write], table.update(key, merge))
  }

  private async write(user: User, mode: OpenMode, keys: string[]): Promise<void> {
    const { timeline } = this.context.world
    const table = await this.open(user, mode)
    const writes = keys.map((key) => this.model.begin(user, { key, saw: 'blind', deleting: timeline.random() < 0.3 }))
    const changes = writes.map(({ key, value }): TableChange<Uint8Array> =>
      value === undefined ? { type: 'delete', key } : { type: 'put', key, value: this.padded(value) },
    )
    await this.model.recordOutcome(writes, table.batch(changes))
  }

  private padded(value: string): Uint8Array {
    return contentOf(value, this.context.world.timeline.random() < 0.15 ? LARGE_BYTES : ROW_BYTES)
  }
}
