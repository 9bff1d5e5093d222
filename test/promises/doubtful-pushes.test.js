import { realpathSync, renameSync, rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import { disk } from '../../src/sync/disk.ts'
import { libraryVolume, pull, push } from '../../src/sync/index.ts'
import { secretIn } from '../../src/sync/secret-names.ts'
import { systemClock } from '../../src/time/clock.ts'
import { folder, testnet } from '../support/nodes.js'
import { filesIn, writeFiles } from './folders.js'

async function setUp() {
  const [host] = (await testnet(1)).nodes
  const { signal } = new AbortController()
  const volume = await host.volumes.create('work')
  const real = libraryVolume(volume, { signal })
  const parts = { fs: disk, volume: real, clock: systemClock, dataDir: realpathSync(folder()), losses: [], signal }
  async function stored() {
    const copy = realpathSync(folder())
    await pull(parts, copy)
    return filesIn(copy)
  }
  return { volume, real, parts, stored, root: realpathSync(folder()) }
}

test('a push to an unproven state sends what was edited, and what that state lacks only once it is proven', async () => {
  const { volume, real, parts, stored, root } = await setUp()
  await push(parts, writeFiles(root, { unchanged: 'one', edited: 'one' }))
  // Hosts that missed that push would show neither the file nor its commit.
  await volume.rm('unchanged')
  const list = async (query, onEntry) => ({ ...(await real.list(query, onEntry)), stale: true, included: [false] })
  const notes = []
  const blind = { ...parts, volume: { ...real, list }, onNote: (note) => notes.push(note) }

  expect(await push(blind, writeFiles(root, { edited: 'second' }))).toMatchObject({ files: 1, conflicts: [] })
  expect(notes.join()).toMatch(/Did not send 1 unchanged file/)
  expect(await stored()).toEqual({ edited: 'second' })

  const proven = async (query, onEntry) => ({ ...(await real.list(query, onEntry)), included: [true, false] })
  await push({ ...parts, volume: { ...real, list: proven } }, root)
  expect(await stored()).toEqual({ unchanged: 'one', edited: 'second' })
})

test.for([
  ['its own version is replaced', undefined, ['later'], 0],
  ["someone else's is kept", 'other', ['later', 'other'], 1],
])('after a push that was stored and never answered, %s', async ([, theirs, contents, conflicts]) => {
  const { volume, real, parts, stored, root } = await setUp()
  await push(parts, writeFiles(root, { old: 'zero' }))
  const write = (changes) => real.write(changes, () => Promise.reject(new Error('The node went away.')))
  writeFiles(root, { old: 'first', new: 'first' })
  await expect(push({ ...parts, volume: { ...real, write } }, root)).rejects.toThrow('went away')
  if (theirs !== undefined) await volume.writeFile('old', theirs)

  const report = await push(parts, writeFiles(root, { old: 'later', new: 'newest' }))
  expect(report.conflicts).toHaveLength(conflicts)
  const { new: added, ...rest } = await stored()
  expect([added, new Set(Object.values(rest))]).toEqual(['newest', new Set(contents)])
})

test('a folder that has been moved, and moved back, does not bring back what was deleted', async () => {
  const { volume, parts, stored, root } = await setUp()
  let place = writeFiles(`${root}/here`, { kept: 'one', there: 'one', here: 'one' })
  await push(parts, place)
  for (const name of ['there', 'here']) {
    await volume.rm(name)
    renameSync(place, (place = `${root}/${name}`))
    await push(parts, writeFiles(place, { kept: name }))
  }
  expect(await stored()).toEqual({ kept: 'here' })
})

test("a pull goes on when the node's disk is full, and the next one catches up", async () => {
  const { volume, parts, root } = await setUp()
  await volume.writeFile('file', 'one')
  await pull(parts, root)
  await volume.writeFile('file', 'second')
  function open(path, how) {
    if (path.startsWith(parts.dataDir)) throw Object.assign(new Error('no space left'), { code: 'ENOSPC' })
    return disk.open(path, how)
  }
  const notes = []
  await pull({ ...parts, fs: { ...disk, open }, onNote: (note) => notes.push(note) }, root)
  expect([filesIn(root), notes]).toEqual([{ file: 'second' }, [expect.stringMatching(/disk is full/)]])
  expect(await pull(parts, root)).toMatchObject({ files: 0, conflicts: [], failed: [] })
})

test('variants, backups and swap files of a secret count as secrets, and names that only look alike do not', () => {
  const secrets = ['.env~', '..env.swp', '#.env#', '.env-prod', 'a/prod.env', 'prod.env.bak', 'id_rsa.old']
  const others = ['.environment', 'env', 'a.env.html', 'id_rsa.pub', '.gitignore', '.github/ci.yml']
  expect([...secrets, ...others].filter((key) => secretIn(key) !== undefined)).toEqual(secrets)
})

test('a push that is killed between its commit and the answer does not conflict with itself later', async () => {
  const { real, parts, stored, root } = await setUp()
  await push(parts, writeFiles(root, { file: 'zero' }))
  const committed = Promise.withResolvers()
  const write = (changes) => real.write(changes, () => new Promise(() => committed.resolve()))
  void push({ ...parts, volume: { ...real, write } }, writeFiles(root, { file: 'first' }))
  await committed.promise
  expect((await push(parts, writeFiles(root, { file: 'second' }))).conflicts).toEqual([])
  expect(await stored()).toEqual({ file: 'second' })
})

test('after a rollback, a version that the folder has replaced does not keep the path for having been sent again', async () => {
  const { volume, real, parts, stored, root } = await setUp()
  await push(parts, writeFiles(root, { file: 'first' }))
  const { mode, mtimeMs } = await volume.stat('file')
  await push(parts, writeFiles(root, { file: 'second' }))
  await volume.writeFile('file', 'first', { mode: mode & 0o777, mtimeMs })
  const list = async (query, onEntry) => ({ ...(await real.list(query, onEntry)), included: [false] })
  await push({ ...parts, volume: { ...real, list } }, root)
  expect(await stored()).toEqual({ file: 'second' })
})

test('a deleted file that comes back with no new write is not fetched, and is deleted again', async () => {
  const { volume, real, parts, stored, root } = await setUp()
  await push(parts, writeFiles(root, { file: 'one', kept: 'one' }))
  rmSync(`${root}/file`)
  await push(parts, root, { delete: true })
  await volume.writeFile('file', 'one')
  const list = (query, onEntry) => real.list(query, (entry) => onEntry({ ...entry, newer: false }))
  const returned = { ...parts, volume: { ...real, list } }
  await pull(returned, root)
  await push(returned, root, { delete: true })
  expect([filesIn(root), await stored()]).toEqual([{ kept: 'one' }, { kept: 'one' }])
})

test('an edit that became a conflict copy takes its path, once the volume shows the version that it was made from', async () => {
  const { volume, parts, stored, root } = await setUp()
  await push(parts, writeFiles(root, { file: 'first' }))
  const { mode, mtimeMs } = await volume.stat('file')
  await volume.writeFile('file', 'other')
  expect((await push(parts, writeFiles(root, { file: 'second' }))).conflicts).toHaveLength(1)
  await volume.writeFile('file', 'first', { mode: mode & 0o777, mtimeMs })
  await pull(parts, root)
  await push(parts, root)
  expect([filesIn(root).file, (await stored()).file]).toEqual(['second', 'second'])
})
