import { expect, test } from 'vitest'
import { AREAS, recordKey } from '../../src/records/kind.ts'
import { readRecord } from '../../src/records/store.ts'
import { allSettled, newWriter, restartableRing } from '../support/insides.js'
import { clientOf, folder, node, testnet } from '../support/nodes.js'

const TEXT = { codec: 'text' }
const rowsOf = async (table) =>
  Object.fromEntries((await Array.fromAsync(table.range())).map((row) => [row.key, row.values]))

test('what was deleted stays deleted, and what was written apart survives, after 1,100 short-lived writers', async () => {
  const [a] = (await testnet(2)).nodes
  const dataDir = folder()
  let away = await node({ dataDir, invite: await a.invite() })
  await expect.poll(async () => (await away.status()).phase).toBe('settled')
  for (const key of ['deleted', 'edited']) {
    const { records, tables } = await newWriter(a)
    await records.put(key, 'first', { w: 3 })
    await (await tables.open('table', { ...TEXT, w: 3 })).put(key, 'first')
  }

  // This commit reads the table now, and lands after all the others.
  const slow = (await newWriter(a)).tables.store('table', 'table')
  const [began, released] = [Promise.withResolvers(), Promise.withResolvers()]
  const late = slow.commit(undefined, async (draft) => {
    began.resolve()
    await released.promise
    draft.change([{ key: Buffer.from('edited'), value: Buffer.from('late') }])
  })
  await began.promise
  await away.stop()

  await (await (await newWriter(a)).tables.open('table')).delete('deleted')
  for (let index = 0; index < 1100; index++) {
    const { records, tables } = await newWriter(a)
    const table = await tables.open('table', TEXT)
    // A real client would be gone before its first collection.
    tables.store('table', 'table').collector.plan = () => undefined
    await Promise.all([records.put('deleted', `${index}`), table.put('cron', `${index}`)])
  }
  await a.records.delete('deleted')
  released.resolve()
  await late

  away = await node({ dataDir })
  const { store, records, tables } = await newWriter(away)
  await expect.poll(() => records.get('deleted', { r: 3 })).toBeUndefined()
  expect(await Array.fromAsync(records.list())).toMatchObject([{ key: 'edited' }])
  const table = await tables.open('table', TEXT)
  expect(await rowsOf(table)).toEqual({ cron: ['1099'], edited: ['late'] })

  // The context has stayed short, and the next write lets the holders drop the old version.
  await records.put('deleted', 'again')
  const { id } = store.author.address(AREAS.user, 'deleted')
  const { state } = await store.dhash.getState(recordKey(id), { what: 'it', r: 3 })
  expect(state.length).toBeLessThan(5000)
  const { versions } = await readRecord(store.dhash, id, { what: 'it', r: 3 })
  expect(versions.flatMap(({ outlived = [] }) => outlived)).toEqual([])
}, 300_000)

test('a writer that was cut off for longer than grace and trash loses nothing, and revives nothing', async () => {
  const hosts = await restartableRing(3, { trashMs: 200 })
  const [a, b, c] = hosts
  const volume = await a.node.volumes.create('work', { keepMs: 400, w: 3 })
  const token = volume.share({ write: true })
  const large = (text) => text.padEnd(20_000)
  // Enough rows for several chunks, so that the two sides go on sharing some.
  const names = Array.from({ length: 40 }, (_, index) => `file ${`${index}`.padStart(2, '0')}`)
  await Promise.all(names.map((name) => volume.writeFile(name, name.padEnd(4000))))
  for (const name of ['deleted', 'renamed']) await volume.writeFile(name, large(name))
  await Promise.all([a.stop(), b.stop()])

  const apart = await c.node.volumes.open(token, { w: 1 })
  await apart.writeFile('apart', large('apart'))
  await apart.rename('renamed', 'new name')
  await apart.rm('file 00')
  await c.stop()

  await Promise.all([a.start(), b.start()])
  await expect.poll(() => a.node.volumes.open('work')).toBeDefined()
  const main = await a.node.volumes.open('work')
  const stored = async () => (await a.node.status()).storedBytes
  for (const name of ['deleted', 'renamed', ...names.slice(10)]) await main.rm(name)
  await expect.poll(stored).toBeLessThan(70_000)

  await c.start()
  await allSettled(hosts)
  const expected = ['apart', ...names.slice(1, 10), 'new name']
  await expect.poll(() => main.readdir()).toEqual(expected)
  await main.writeFile('apart', await main.readFile('apart'))
  await expect.poll(() => main.check()).toMatchObject({ files: 11, missing: [], lostRanges: [], minCopies: 3 })
  await expect.poll(async () => (await Array.fromAsync(main.log())).length).toBe(1)
  const fresh = await (await clientOf(b.node)).volumes.open(token)
  expect(await fresh.readFile('new name', 'utf8')).toBe(large('renamed'))
  expect(await fresh.readdir()).toEqual(expected)
})
