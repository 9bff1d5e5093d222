import { expect, test } from 'vitest'
import { restartableRing } from '../support/insides.js'
import { clientOf, testnet } from '../support/nodes.js'

const TEXT = { codec: 'text' }
const UNAVAILABLE = { name: 'UnavailableError' }

test('a host that missed the last writes never passes off what it has as the present', async () => {
  const [a, b, c] = await restartableRing(3)
  const token = (await a.node.volumes.create('work', { w: 3 })).share({ write: true })
  const write = async (text, w) => {
    await a.node.records.put('key', text, { w })
    await (await a.node.tables.open('table', { ...TEXT, w })).put(text, text)
    await (await a.node.volumes.open(token, { w })).writeFile(text, text)
  }
  await write('old', 3)
  await c.stop()
  await write('new')
  await Promise.all([a.stop(), b.stop()])
  await c.start()

  const { records, tables, volumes } = c.node
  expect(await records.get('key', TEXT)).toMatchObject({ value: 'old', stale: true })
  const table = await tables.open('table', TEXT)
  await expect(table.get('new')).rejects.toMatchObject(UNAVAILABLE)
  await expect(table.count()).rejects.toThrow('may have a newer state of the table table')
  await expect(volumes.open(token)).rejects.toMatchObject(UNAVAILABLE)

  // After a disaster, the last state in reach can be asked for.
  expect(await (await tables.open('table', { ...TEXT, allowStale: true })).count()).toBe(1)
  const lastKnown = await volumes.open(token, { allowStale: true })
  expect(await lastKnown.readdir()).toEqual(['old'])
  expect(await lastKnown.checkpoint()).toMatchObject({ stale: true })

  // A write goes ahead, unless what it would do depends on what may be missing.
  const [alone, volume] = [await tables.open('table', { ...TEXT, w: 1 }), await volumes.open(token, { w: 1 })]
  expect(await alone.put('apart', 'apart')).toMatchObject({ degraded: true })
  expect(await volume.writeFile('apart', 'apart'.repeat(5000))).toMatchObject({ degraded: true })
  await expect(alone.delete('new')).rejects.toMatchObject(UNAVAILABLE)
  for (const call of [() => volume.rm('new'), () => volume.rm('new', { force: true }), () => volume.stat('new')])
    await expect(call()).rejects.toMatchObject(UNAVAILABLE)

  const watched = records.watch('key', TEXT)[Symbol.asyncIterator]()
  expect((await watched.next()).value).toMatchObject({ value: 'old', stale: true })
  await Promise.all([a.start(), b.start()])
  for await (const state of { [Symbol.asyncIterator]: () => watched }) {
    if (state.stale) continue
    expect(state.value).toBe('new')
    break
  }
  await expect.poll(() => volume.readdir()).toEqual(['apart', 'new', 'old'])
  expect(await table.count()).toBe(3)
})

test('tables stay readable at once when two of five hosts die, and no record is stale without saying so', async () => {
  const { nodes } = await testnet(5)
  const writer = await clientOf(nodes[0])
  const names = Array.from({ length: 20 }, (_, index) => `name ${index}`)
  for (const value of ['old', 'new']) {
    await Promise.all(names.map((name) => writer.records.put(name, value)))
    await Promise.all(names.map(async (name) => (await writer.tables.open(name)).put('key', value)))
  }
  await writer.stop()
  await Promise.all(nodes.slice(3).map((host) => host.stop()))

  const reader = await clientOf(nodes[0])
  for (const name of names) {
    expect(await (await reader.tables.open(name, TEXT)).get('key')).toBe('new')
    const { value, stale } = await reader.records.get(name, TEXT)
    expect(value === 'new' || stale).toBe(true)
  }
  expect(await (await reader.tables.open('never written')).count()).toBe(0)
})
