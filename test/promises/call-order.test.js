import { expect, test, vi } from 'vitest'
import { sessionOf, testnet } from '../support/nodes.js'

const [TEXT, JSON_CODEC] = [{ codec: 'text' }, { codec: 'json' }]
const valuesOf = async ({ records }, key) => (await records.get(key, TEXT))?.versions.map(({ value }) => value).sort()

test("one node's calls on a key take effect in order, though none is awaited", async () => {
  const [a, b] = (await testnet(3)).nodes
  for (let round = 0; round < 10; round++) {
    const key = `key ${round}`
    await b.records.put(key, 'from another node')
    const puts = ['1', '2', '3'].map((value) => a.records.put(key, value))
    const updated = a.records.update(key, (values) => `${values.join()} and 4`, TEXT)
    expect(await valuesOf(a, key)).toEqual(['3 and 4'])
    await Promise.all([...puts, updated, a.records.put(key, '5'), a.records.delete(key)])
    expect(await b.records.get(key)).toBeUndefined()
  }
})

test('an update may read its own key, and one that is aborted while it hangs lets the next write through', async () => {
  const [a] = (await testnet(1)).nodes
  await a.records.put('key', 'first')
  await a.records.update('key', async () => `${(await a.records.get('key', TEXT)).value}, again`, TEXT)
  const stop = new AbortController()
  const hang = () => new Promise(() => stop.abort(new Error('Given up.')))
  await expect(a.records.update('key', hang, { ...TEXT, signal: stop.signal })).rejects.toThrow('Given up.')
  await a.records.update('key', ([value]) => `${value}, and last`, TEXT)
  expect(await valuesOf(a, 'key')).toEqual(['first, again, and last'])
})

test('two writers that each found a key absent both keep their writes, also where it was deleted', async () => {
  const [a, b] = (await testnet(3)).nodes
  for (let round = 0; round < 3; round++) {
    const states = await Promise.all([a, b].map(({ records }) => records.get('key')))
    await a.records.put('key', 'a', { context: states[0]?.context })
    await b.records.put('key', 'b', { context: states[1]?.context })
    expect(await valuesOf(a, 'key')).toEqual(['a', 'b'])
    await a.records.delete('key', { context: states[0]?.context })
    expect(await valuesOf(b, 'key')).toEqual(['a', 'b'])
    await b.records.delete('key')
  }
})

test("a plain write replaces all of its node's earlier ones, even those that it cannot read", async () => {
  const [a] = (await testnet(1)).nodes
  await a.records.put('key', 'first')
  await a.records.put('key', 'beside it', { context: undefined })
  const outage = vi.spyOn(sessionOf(a).dhash, 'getState').mockResolvedValue({ doubt: new Error('No answer.') })
  await a.records.put('key', 'last', { w: 1 })
  outage.mockRestore()
  expect(await valuesOf(a, 'key')).toEqual(['last'])
})

test('updates of a row lose nothing, from one node or from several at once', async () => {
  const { nodes } = await testnet(3)
  const tables = await Promise.all(nodes.map((host) => host.tables.open('sets', JSON_CODEC)))
  // The values outgrow a row, and so go to blocks that the same commit reads again.
  const names = Array.from({ length: 60 }, (_, index) => `${index}`.padEnd(500))
  const add = (name, index) => tables[index % 3].update('set', (sets) => [...new Set([...sets.flat(), name])])
  await Promise.all(names.map(add))
  expect(new Set((await tables[0].getAll('set')).flat())).toEqual(new Set(names))

  const [table] = tables
  const counted = Array.from({ length: 100 }, () => table.update('count', ([count = 0]) => count + 1))
  await expect(table.update('count', () => Promise.reject(new Error('No.')))).rejects.toThrow('No.')
  await Promise.all(counted)
  expect(await table.getAll('count')).toEqual([100])
})

test.for([
  ['small', 1],
  ['large', 50_000],
])("one node's writes of %s files take effect in order, though none is awaited", async ([, size]) => {
  const volume = await (await testnet(1)).nodes[0].volumes.create('work')
  const content = (text) => text.padEnd(size)
  const { objects } = volume
  await Promise.all(['removed', 'renamed', 'object'].map((path) => volume.writeFile(path, '0')))
  await Promise.all([
    volume.writeFile('removed', content('1')),
    volume.rm('removed'),
    volume.writeFile('renamed', content('2')),
    volume.rename('renamed', 'moved'),
    objects.put('object', content('3')),
    objects.copy('object', 'copy'),
    objects.remove(['object']),
    volume.writeFile('folder/gone', content('4'), { recursive: true }),
    volume.rm('folder', { recursive: true }),
    volume.writeFile('folder/kept', '5', { recursive: true }),
    volume.writeFile('last', '6'),
    volume.writeFile('last', content('7')),
    volume.writeFile('last', content('8')),
  ])
  const files = {}
  for await (const { path, type } of volume.walk())
    if (type === 'file') files[path] = (await volume.readFile(path, 'utf8')).trim()
  expect(files).toEqual({ moved: '2', copy: '3', 'folder/kept': '5', last: '8' })
})
