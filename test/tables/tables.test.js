import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { MAX_MERGE_MS } from '../../src/tables/limits.ts'
import { clientOf, folder, testnet } from '../support/nodes.js'

const TEXT = { codec: 'text' }
const numbered = (count, make) => Array.from({ length: count }, (_, index) => make(index))

test('writers that commit at once keep all their rows, and both values of a key that they share', async () => {
  const { nodes } = await testnet(3)
  const tables = await Promise.all(nodes.map(({ tables }) => tables.open('shared', TEXT)))
  await Promise.all(
    tables.map(async (table, writer) => {
      for (let round = 0; round < 10; round++) await table.put(`${writer} ${round}`, 'x')
    }),
  )
  expect(await Promise.all(tables.map((table) => table.count()))).toEqual([30, 30, 30])

  await expect
    .poll(async () => {
      await Promise.all([tables[0].put('key', 'first'), tables[1].put('key', 'second')])
      return (await tables[2].getAll('key')).sort()
    })
    .toEqual(['first', 'second'])
  expect(new Set(await Promise.all(tables.map((table) => table.get('key')))).size).toBe(1)
  await tables[2].put('key', 'merged')
  expect(await tables[0].getAll('key')).toEqual(['merged'])
})

test('calls that are made together share a commit, and a bad one fails alone', async () => {
  const [member] = (await testnet(1)).nodes
  const client = await clientOf(member)
  const table = await client.tables.open('grouped', TEXT)
  const results = await Promise.allSettled([
    ...numbered(500, (index) => table.put(`${index}`, 'x')),
    table.put('bad', 5),
  ])
  expect(results.filter(({ status }) => status === 'rejected')).toHaveLength(1)
  expect(await table.count()).toBe(500)
  // A commit for each would have sent a thousand times the table's size.
  expect((await client.status()).sentBytes).toBeLessThan(100_000)
})

test('a watcher sees each batch whole, and ends on the newest', async () => {
  const { nodes } = await testnet(3)
  const [writer, watcher] = await Promise.all(
    nodes.slice(1).map(({ tables }) => tables.open('pair', { codec: 'json' })),
  )
  const snapshots = watcher.watch()[Symbol.asyncIterator]()
  expect(await (await snapshots.next()).value.count()).toBe(0)
  const writing = (async () => {
    for (let value = 1; value <= 20; value++) await writer.batch(['a', 'b'].map((key) => ({ type: 'put', key, value })))
  })()
  for (let last = 0; last < 20;) {
    const { value: snapshot } = await snapshots.next()
    const [a, b] = [await snapshot.get('a'), await snapshot.get('b')]
    expect([a > last, b]).toEqual([true, a])
    last = a
  }
  await Promise.all([writing, snapshots.return()])
})

test("a private space's table shows holders nothing, and a read token reads it but cannot write", async () => {
  const dataDir = folder()
  const [member] = (await testnet(1, { dataDir })).nodes
  const { spaces } = await clientOf(member)
  await spaces.secret()
  const space = await spaces.create('mine')
  await (
    await space.tables.open('MARKER name')
  ).batch([
    { type: 'put', key: 'MARKER key', value: 'MARKER value' },
    { type: 'put', key: 'large', value: 'MARKER '.repeat(5000) },
  ])
  const table = await (await (await clientOf(member)).spaces.open(space.share())).tables.open('MARKER name', TEXT)
  expect(await table.get('large')).toBe('MARKER '.repeat(5000))
  await expect(table.put('a', 'b')).rejects.toMatchObject({ name: 'NotAuthorizedError' })
  const files = readdirSync(dataDir, { recursive: true })
    .map((name) => join(dataDir, name))
    .filter((path) => statSync(path).isFile())
  expect(files.length).toBeGreaterThan(2)
  expect(files.filter((path) => readFileSync(path).includes('MARKER'))).toEqual([])
})

test('a list and a graph that are destroyed are empty, and have no pin in force', async () => {
  const [{ tables, pins }] = (await testnet(1)).nodes
  const [list, graph] = [await tables.openList('log'), await tables.openGraph('friends')]
  await Promise.all([list.append('first'), graph.add('a', 'knows', 'b')])
  expect(await pins.list()).toHaveLength(2)
  await Promise.all([list.destroy(), graph.destroy()])
  expect([await list.length(), await graph.count('a', 'knows'), await pins.list()]).toEqual([0, 0, []])
})

test('what a table no longer reaches is freed unaided, and all of it once it is destroyed', async () => {
  const { nodes } = await testnet(2, { trashMs: 200 })
  const table = await nodes[0].tables.open('churn', { graceMs: 300 })
  const kept = randomBytes(200_000)
  await table.put('kept', kept)
  for (let round = 0; round < 10; round++) await table.put('replaced', randomBytes(200_000))
  const stored = async () => (await nodes[1].status()).storedBytes
  await expect.poll(stored).toBeLessThan(450_000)
  expect(kept.equals(await (await (await clientOf(nodes[1])).tables.open('churn')).get('kept'))).toBe(true)

  await table.destroy()
  await expect.poll(stored).toBeLessThan(20_000)
  expect(await table.count()).toBe(0)
  await table.put('again', 'x')
  expect(await (await nodes[1].tables.open('churn', TEXT)).get('again')).toBe('x')
})

test('a list keeps every append of many writers, each in its own order', async () => {
  const { nodes } = await testnet(3)
  const lists = await Promise.all(nodes.map(({ tables }) => tables.openList('likes', { codec: 'json' })))
  await Promise.all(lists.flatMap((list, writer) => numbered(30, (index) => list.append({ writer, index }))))
  await lists[1].append('last')
  const items = await lists[0].slice()
  expect([await lists[2].length(), items.at(-1)]).toEqual([91, 'last'])
  for (const writer of [0, 1, 2])
    expect(items.filter((item) => item.writer === writer).map(({ index }) => index)).toEqual(
      numbered(30, (index) => index),
    )
  for (const ends of [[5, 9], [-3], [-8, -2], [80, 500], [9, 5]])
    expect(await lists[2].slice(...ends)).toEqual(items.slice(...ends))
})

test('a graph gives neighbours by type, newest first, and counts an edge once however often it is added', async () => {
  const { nodes } = await testnet(2)
  const [one, other] = await Promise.all(nodes.map(({ tables }) => tables.openGraph('people')))
  const names = async (...args) => (await Array.fromAsync(other.neighbours(...args))).map(({ to }) => to)
  for (const to of ['b', 'c', 'd', 'b']) await one.add('a', 'friend', to)
  await Promise.all([
    one.add('a', 'friend', 'e'),
    other.add('a', 'friend', 'e'),
    one.add('a', 'friends', 'x'),
    one.add('a"', 'friend', 'y'),
  ])
  expect([await names('a', 'friend'), await names('a', 'friend', { limit: 2 })]).toEqual([
    ['e', 'b', 'd', 'c'],
    ['e', 'b'],
  ])
  await other.remove('a', 'friend', 'e')
  expect(await names('a', 'friend')).toEqual(['b', 'd', 'c'])
  expect([
    await one.count('a', 'friend'),
    await one.has('a', 'friend', 'e'),
    await one.has('a', 'friend', 'c'),
  ]).toEqual([3, false, true])
})

test('bad names, keys, batches and options are refused with the cause, and change nothing', async () => {
  const [{ tables }] = (await testnet(1)).nodes
  const [table, other] = [await tables.open('strict'), await tables.open('other')]
  const cases = [
    [() => tables.open(''), 'needs a name'],
    [() => table.put('k'.repeat(5000), 'x'), 'may have 4096 bytes'],
    [() => table.put(7, 'x'), 'must be a string'],
    [() => table.batch([{ type: 'put', key: 'a', value: 'x' }, { key: 'b' }]), "type: 'put'"],
    [() => table.count({ limit: -1 }), 'whole number'],
    [() => table.count({ gt: 'a' }), 'no option "gt"'],
    [() => table.scan({ map: () => 1 }), 'map and reduce'],
    [async () => Array.fromAsync(table.diff(await other.snapshot())), 'this very table'],
  ]
  for (const [call, cause] of cases) await expect(call()).rejects.toThrow(cause)
  expect(await table.count()).toBe(0)
})

// It has to give up before the limit on a merge would free the table anyway.
test(
  'an update that is aborted while its merge hangs lets the writes behind it through',
  async () => {
    const [{ tables }] = (await testnet(1)).nodes
    const table = await tables.open('hung', { codec: 'text' })
    const [stop, merging] = [new AbortController(), Promise.withResolvers()]
    const hung = table.update('key', () => new Promise(() => merging.resolve()), { signal: stop.signal })
    await merging.promise
    const behind = table.update('key', (values) => `after ${values.length}`)
    stop.abort(new Error('Given up.'))
    await expect(hung).rejects.toThrow('Given up.')
    await behind
    expect(await table.getAll('key')).toEqual(['after 0'])
  },
  MAX_MERGE_MS / 2,
)
