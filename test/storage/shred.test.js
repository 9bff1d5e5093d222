import { cpSync, mkdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { expect, test } from 'vitest'
import { brief, entryOf, EVERYTHING, keyOf, openOnDisk, scratchFolder } from './fixtures.js'
import { indexOf, pagesOf, zeroPage } from './pages.js'
import { filesWith } from './traces.js'

const valueOf = (seed, bytes = 32) => entryOf(`value ${seed}`, bytes).body
const SECRET = valueOf('secret')

async function copyOf(folder) {
  const copy = await scratchFolder()
  cpSync(folder, copy, { recursive: true })
  return copy
}

const fixture = (format) => copyOf(join(import.meta.dirname, '../fixtures', format, 'data'))

async function contentsOf(engine) {
  await engine.check()
  const listed = await engine.list(EVERYTHING, Infinity)
  const entries = await Promise.all(listed.map(async ({ key }) => (await engine.get(key)).body))
  return { listed, entries: entries.map((body) => brief({ body })), damage: engine.damage }
}

test.for(['format-1', 'format-2'])('no file of a folder of %s has a shredded secret', async (format) => {
  const dataDir = await fixture(format)
  const engine = await openOnDisk(dataDir)
  const [secret, ringKey] = await Promise.all([engine.getMeta('secret'), engine.getMeta('ring-key')])
  const before = await contentsOf(engine)
  expect(filesWith(dataDir, secret)).toEqual(expect.arrayContaining(['node.state', 'store/index.db']))

  await engine.shredMeta('secret')
  expect(filesWith(dataDir, secret)).toEqual([])
  await engine.setMeta('other', valueOf('other'))
  await engine.close()
  expect(filesWith(dataDir, secret)).toEqual([])

  const again = await openOnDisk(dataDir)
  expect([await again.getMeta('secret'), await again.getMeta('ring-key')]).toEqual([undefined, ringKey])
  expect(await contentsOf(again)).toEqual(before)
})

test('traces that an earlier release left in the pages of other tables go too', async () => {
  const dataDir = await fixture('format-1')
  const old = new DatabaseSync(indexOf(dataDir))
  const value = valueOf('long', 40_000)
  old.exec('PRAGMA secure_delete = OFF; BEGIN')
  const set = old.prepare("REPLACE INTO meta VALUES ('long', ?)")
  for (const each of [Buffer.alloc(40_000, SECRET), SECRET]) set.run(each)
  const add = old.prepare('INSERT INTO contents (body) VALUES (?)')
  for (const bytes of [3000, 3000, 4200, 8000, 8000]) add.run(value.subarray(0, bytes))
  old.exec("DELETE FROM meta WHERE name = 'long'; COMMIT")
  old.close()
  expect(filesWith(dataDir, SECRET)).toEqual(['store/index.db'])

  const engine = await openOnDisk(dataDir)
  await engine.shredMeta('long')
  expect(filesWith(dataDir, SECRET)).toEqual([])
  expect((await contentsOf(engine)).damage.indexRebuilds).toBe(0)
})

test('values that were replaced and moved between pages leave no trace, and writes around a shred all count', async () => {
  const dataDir = await scratchFolder()
  const engine = await openOnDisk(dataDir)
  const history = Array.from({ length: 60 }, () => [])
  for (let round = 0; round < 8; round++) {
    const writes = history.flatMap((values, name) => {
      values.push(valueOf(`${name} ${round}`, [32, 300, 900, 32, 9000, 1500, 100][(name * (round + 1)) % 7]))
      return [engine.setMeta(`${name}`, values.at(-1)), engine.put(keyOf(name), entryOf(round, 150 * name), [])]
    })
    await Promise.all(writes)
  }
  const shredded = [...history.keys()].filter((name) => name % 6 === 0)
  const calls = shredded.flatMap((name) => [
    engine.insert(keyOf(`new ${name}`), entryOf(name), []),
    engine.shredMeta(`${name}`),
  ])
  expect(await Promise.all(calls)).toEqual(shredded.flatMap(() => [true, undefined]))

  // The reserve is random bytes, and slow to search so many times.
  rmSync(join(dataDir, 'store', 'reserve'))
  expect(shredded.flatMap((name) => history[name].flatMap((value) => filesWith(dataDir, value)))).toEqual([])
  for (const [name, values] of history.entries())
    expect(await engine.getMeta(`${name}`)).toEqual(shredded.includes(name) ? undefined : values.at(-1))
  expect(await contentsOf(engine)).toMatchObject({ listed: { length: 70 }, damage: { indexRebuilds: 0 } })
})

test('a damaged index that was kept aside goes with a shredded value', async () => {
  const dataDir = await fixture('format-2')
  zeroPage(dataDir, pagesOf(dataDir, 'contents', 'leaf')[0])
  const engine = await openOnDisk(dataDir)
  const secret = await engine.getMeta('secret')
  expect(filesWith(dataDir, secret)).toContain('store/index.db.damaged')
  await engine.shredMeta('secret')
  expect(filesWith(dataDir, secret)).toEqual([])
})

test('a shred that was cut short is finished by the next start', async () => {
  const dataDir = await scratchFolder()
  const engine = await openOnDisk(dataDir)
  await engine.setMeta('secret', SECRET)
  // With a folder in its way, node.state cannot be replaced.
  const obstacle = join(dataDir, 'node.state.new')
  mkdirSync(obstacle)
  await expect(engine.shredMeta('secret')).rejects.toMatchObject({ name: 'UnavailableError' })
  const crashed = await copyOf(dataDir)
  rmSync(join(crashed, 'node.state.new'), { recursive: true })
  expect(filesWith(crashed, SECRET)).toEqual(['node.state', 'store/index.db-wal'])

  expect(await (await openOnDisk(crashed)).getMeta('secret')).toBeUndefined()
  expect(filesWith(crashed, SECRET)).toEqual([])
})
