import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { SpacePins } from '../../pins/pins.ts'
import { recordKey } from '../../records/store.ts'
import { TableStore } from '../../tables/store.ts'
import { sample } from '../../time/clock.ts'
import { converge } from '../checks.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'
import { worldFor, type SimInput, type SimResult } from './input.ts'

/** Far shorter than the partition, so that both sides collect several times while they are apart. */
const GRACE_MS = 10 * SECOND_MS
const TRASH_MS = 20 * SECOND_MS
const KEYS = 300
const WRITERS = 4

/** One attempt to write a key, with the values that its commit saw there. */
interface Attempt {
  key: string
  /** None for a removal. */
  value: string | undefined
  saw: string[]
  acknowledged: boolean
}

/** Writers change one table before, during and after a partition, while it is collected and the trash is emptied. */
export async function runTables(input: SimInput): Promise<SimResult> {
  const { world, nodes } = worldFor(
    { ...input, nodes: input.nodes ?? 10, positions: input.positions ?? 2 },
    { trashMs: TRASH_MS, repairDelayMs: 10 * MINUTE_MS },
  )
  const { timeline, network, machines } = world
  world.ledger.allReclaimable = true
  await world.populate(nodes)
  const shuffled = sample(timeline, machines, nodes)
  const left = new Set(
    shuffled.filter((_, index) => index % 2 === 0 || index > nodes * timeline.random() + 3).map(({ host }) => host),
  )
  const tables = shuffled.slice(0, WRITERS).map(openTable)
  const attempts: Attempt[] = []
  const keepMs = timeline.pick([0, GRACE_MS])!

  async function write(table: TableStore, count: number): Promise<void> {
    const mine = Array.from({ length: count }, (): Attempt => {
      const value = timeline.random() < 0.2 ? undefined : `${attempts.length} ${timeline.random()}`
      return { key: `key ${timeline.between(0, KEYS)}`, value, saw: [], acknowledged: false }
    }).filter(({ key }, index, all) => all.findIndex((other) => other.key === key) === index)
    await table.commit(undefined, async (draft) => {
      const rows = await draft.rows()
      for (const attempt of mine) {
        const cells = (await rows.get(fromString(attempt.key)))?.cells ?? []
        attempt.saw = await Promise.all(cells.map(async (cell) => toString(await rows.chunks.valueOf(cell)).trim()))
      }
      attempts.push(...mine)
      // Some values are large enough to have blocks of their own.
      const padded = (value: string): Uint8Array => fromString(value.padEnd(timeline.random() < 0.1 ? 9000 : 900))
      draft.change(
        mine.map(({ key, value }) => ({
          key: fromString(key),
          value: value === undefined ? undefined : padded(value),
        })),
      )
      draft.amend({ graceMs: GRACE_MS, keepMs })
    })
    for (const attempt of mine) attempt.acknowledged = true
  }

  const calls: Promise<void>[] = []
  async function writeFor(durationMs: number): Promise<void> {
    for (const end = timeline.now() + durationMs; timeline.now() < end; await timeline.run(timeline.exponential(1500)))
      calls.push(write(timeline.pick(tables)!, timeline.between(1, 4)).catch(world.onError))
  }
  const acknowledged = (): number => attempts.filter((attempt) => attempt.acknowledged).length

  await timeline.finish(write(tables[0]!, KEYS), MINUTE_MS)
  await writeFor(MINUTE_MS)
  // Reading every row puts its chunk in memory, so that a side which lacks some of the table can still write.
  for (const table of tables) await timeline.finish(valuesOf(table), MINUTE_MS)
  network.blocked = (from, to) => left.has(from) !== left.has(to)
  const before = acknowledged()
  await writeFor(3 * MINUTE_MS)
  const whileSplit = acknowledged() - before
  network.blocked = () => false
  await writeFor(MINUTE_MS)
  await timeline.finish(Promise.all(calls), 10 * MINUTE_MS)
  await converge(world, 30 * MINUTE_MS, 15 * SECOND_MS)
  await timeline.finish(write(tables[0]!, 1), MINUTE_MS)
  await timeline.run(6 * MINUTE_MS)

  // A node that has nothing of the table in memory has to find all of it in the ring.
  const views = await timeline.finish(
    Promise.all([...tables, openTable(shuffled.at(-1)!)].map(valuesOf)),
    10 * MINUTE_MS,
  )
  if (new Set(views.map((view) => view.join())).size > 1) world.violate('the writers do not have the same rows')
  judge(world, attempts, new Set(views.at(-1)))
  const { generation, pins } = await timeline.finish(tables[0]!.read(undefined), MINUTE_MS)
  const blocks = [...world.ledger.entries()].filter(([key]) => key !== recordKey(key.slice(0, 64)))
  const freed = blocks.filter(([, { on }]) => on.size === 0).length
  const figures = {
    writes: acknowledged(),
    whileSplit,
    generation,
    pins: pins.length,
    freed,
    kept: blocks.length - freed,
  }
  return { figures, violations: world.violations }
}

function openTable({ process, host }: Machine): TableStore {
  const { withStore } = process!
  async function* blocksOf(): AsyncGenerator<never> {}
  return new TableStore({ withStore, pins: new SpacePins(withStore, host, () => undefined), blocksOf }, 'table', '')
}

async function valuesOf(table: TableStore): Promise<string[]> {
  const { rows } = await table.read(undefined)
  const values: string[] = []
  for await (const { cells } of rows.rows())
    for (const cell of cells) values.push(toString(await rows.chunks.valueOf(cell)).trim())
  return values
}

function judge(world: World, attempts: Attempt[], present: Set<string>): void {
  const perhapsReplaced = new Set(attempts.flatMap(({ saw }) => saw))
  const replaced = new Set(attempts.flatMap(({ saw, acknowledged }) => (acknowledged ? saw : [])))
  for (const { key, value, acknowledged } of attempts) {
    if (value === undefined) continue
    if (acknowledged && !perhapsReplaced.has(value) && !present.has(value)) world.violate(`a write to "${key}" is lost`)
    if (replaced.has(value) && present.has(value)) world.violate(`a replaced value of "${key}" has come back`)
  }
}
