// Merging and collection, on simulated hosts and in virtual time.
import QuickLRU from 'quick-lru'
import { afterEach, expect, test, vi } from 'vitest'
import { worldFor } from '../../src/sim/scenarios/input.ts'
import { openTable } from '../../src/sim/scenarios/tables.ts'
import { storeFile } from '../../src/sim/table-files.ts'
import { CHUNK_CACHE_BYTES } from '../../src/tables/limits.ts'
import { Repinner } from '../../src/tables/repinner.ts'
import { TableStore } from '../../src/tables/store.ts'
import { Tree } from '../../src/tables/tree.ts'

const PERIOD_MS = 60_000

afterEach(() => vi.restoreAllMocks())

async function ring() {
  const { world } = worldFor({ seed: 1, nodes: 3, positions: 1 }, { trashMs: 1000 })
  world.ledger.allReclaimable = true
  await world.populate(3)
  const { timeline, machines } = world
  const finish = (work) => timeline.finish(work, 10 * PERIOD_MS)
  return { timeline, machines, finish, tables: machines.map(openTable) }
}

/** Commits some settings, and rows of which each is a value, `null` for a removal, or a stored file. */
function commit(table, rows, settings) {
  return table.commit(undefined, (draft) => {
    if (settings !== undefined) draft.amend(settings)
    const changeOf = ([key, row]) => ({
      key: Buffer.from(key),
      ...(row?.file === undefined
        ? { value: row === null ? undefined : Buffer.from(row) }
        : { ...row, value: Buffer.of() }),
    })
    draft.change(Object.entries(rows).map(changeOf))
  })
}

async function snapshotsOf(table) {
  const { history } = await table.read(undefined)
  const snapshots = []
  for await (const { cells } of history.rows()) {
    const rows = await Array.fromAsync(new Tree(history.chunks, cells[0].rows).rows())
    snapshots.push(rows.map(({ key }) => Buffer.from(key)).join(''))
  }
  return snapshots
}

const collect = (table) => table.host.withStore(undefined, (store) => table.collector.collect(store))
const unplanned = (tables) => tables.forEach(({ collector }) => vi.spyOn(collector, 'plan').mockReturnValue(undefined))

test.for([
  ['a change', 0],
  ['the collector', 3 * PERIOD_MS],
])('a merged state becomes a snapshot when %s first builds on it', async ([, quietMs]) => {
  const { timeline, finish, tables } = await ring()
  const [a, b] = tables
  await finish(commit(a, {}, { keepMs: PERIOD_MS }))
  await finish(Promise.all([commit(a, { x: '1' }), commit(b, { y: '1' })]))
  expect(new Set(await finish(snapshotsOf(a)))).toEqual(new Set(['x', 'y']))
  await timeline.run(quietMs)
  await finish(commit(a, { x: null }))
  expect((await finish(snapshotsOf(b))).slice(-2)).toEqual(['xy', 'y'])
})

test('a change of a setting outlasts a concurrent write, and a concurrent change of the other', async () => {
  const { finish, tables } = await ring()
  await finish(commit(tables[0], { x: '1' }, { keepMs: 5e6, graceMs: 5e6 }))
  const changes = [{ keepMs: 9e6 }, { graceMs: 1e6 }, undefined]
  // Each has its turn at being the last to commit.
  for (const round of [0, 1, 2]) {
    await finish(Promise.all(tables.map((table, index) => commit(table, { y: '1' }, changes[(index + round) % 3]))))
    expect(await finish(tables[0].read(undefined))).toMatchObject({ keepMs: 9e6, graceMs: 1e6 })
    await finish(commit(tables[0], {}, { keepMs: 5e6, graceMs: 5e6 }))
  }
})

test('every state stays readable for the grace period after it is replaced, and is freed later', async () => {
  const { timeline, machines, finish, tables } = await ring()
  const valuesIn = async ({ top }) => {
    const reader = openTable(machines[2])
    const rows = await Array.fromAsync(new Tree(reader.root.chunks, top).rows())
    return Promise.all(rows.map(({ cells }) => reader.root.chunks.valueOf(cells[0])))
  }
  const states = []
  // A row lives for most of a grace period, so some that one generation wrote are replaced late in the next.
  for (let step = 0; step < 40; step++) {
    await finish(commit(tables[0], { [step % 7]: `${step}`.repeat(9000) }, { graceMs: PERIOD_MS }))
    states.push((await finish(tables[0].read(undefined))).rows)
    await timeline.run(PERIOD_MS / 8)
    if (step >= 7) expect(await finish(valuesIn(states[step - 7]))).toHaveLength(Math.min(step - 6, 7))
  }
  await expect(finish(valuesIn(states[0]))).rejects.toThrow('has been collected')
})

test('a commit that missed the start of a generation starts the grace period again', async () => {
  const { timeline, finish, tables } = await ring()
  const [a, b] = tables
  unplanned(tables)
  await finish(commit(a, { x: '1' }, { graceMs: PERIOD_MS }))
  await timeline.run(PERIOD_MS)
  const { promise: released, resolve: release } = Promise.withResolvers()
  const late = b.commit(undefined, async (draft) => {
    await released
    draft.change([{ key: Buffer.from('y'), value: Buffer.from('1') }])
  })
  await timeline.run(1000)
  const pinsAfterCollecting = async () => (await finish(collect(a).then(() => a.read(undefined)))).pins.length
  expect(await pinsAfterCollecting()).toBe(2)
  await timeline.run(PERIOD_MS + 1000)
  release()
  await finish(late)
  expect(await pinsAfterCollecting()).toBe(2)
  await timeline.run(PERIOD_MS + 1000)
  expect(await pinsAfterCollecting()).toBe(1)
})

test('a walk pins what snapshots share once, though it remembers nothing, and writes go on meanwhile', async () => {
  const { timeline, finish, tables } = await ring()
  const [table] = tables
  unplanned(tables)
  await finish(commit(table, {}, { graceMs: PERIOD_MS, keepMs: 100 * PERIOD_MS, hasGarbage: true }))
  for (let round = 0; round < 5; round++) {
    const rows = Array.from({ length: 12 }, async (_, index) => [
      `${index} ${round}`.padEnd(2000),
      await storeFile(table, `${index} ${round}`, 0),
    ])
    await finish(commit(table, Object.fromEntries(await finish(Promise.all(rows)))))
  }
  vi.spyOn(QuickLRU.prototype, 'has').mockReturnValue(false)
  const block = Reflect.get(Repinner.prototype, 'block')
  const blocks = vi.spyOn(Repinner.prototype, 'block')
  for (const pins of [2, 1]) {
    await timeline.run(PERIOD_MS + 1000)
    blocks.mockClear().mockImplementationOnce(async function (id) {
      await commit(table, { meanwhile: '1' })
      await block.call(this, id)
    })
    await finish(collect(table))
    const ids = blocks.mock.calls.map(([id]) => Buffer.from(id).toString('hex'))
    expect(ids.length).toBeGreaterThan(120)
    expect(new Set(ids).size).toBe(ids.length)
    expect((await finish(table.read(undefined))).pins).toHaveLength(pins)
  }
})

test("a node's tables share one cache, and none finds another's chunks in it", async () => {
  const { finish, tables } = await ring()
  const [one, other] = ['one', 'other'].map((name) => new TableStore(tables[0].host, name, ''))
  await finish(Promise.all([commit(one, { x: '1' }), commit(other, { x: '2' })]))
  const { rows } = await finish(one.read(undefined))
  const fetches = [one, other].map(({ root }) => vi.spyOn(root.chunks, 'block'))
  const fetchesToLoad = async () => {
    await finish(Promise.all([one, other].map(async ({ root }) => root.chunks.load(rows.top))))
    return fetches.map(({ mock }) => mock.calls.length)
  }
  expect(await fetchesToLoad()).toEqual([0, 1])
  const eighth = Buffer.alloc(CHUNK_CACHE_BYTES / 8)
  for (let index = 0; index < 8; index++) other.root.chunks.remember({ id: Buffer.from(`${index}`) }, eighth)
  expect(await fetchesToLoad()).toEqual([1, 2])
})
