import { createHash, randomBytes } from 'node:crypto'
import { lstatSync, renameSync, rmSync } from 'node:fs'
import { expect, onTestFinished, test, vi } from 'vitest'
import { BLOCK } from '../../src/blocks/kind.ts'
import { publishAccess } from '../../src/control/access.ts'
import { ControlServer } from '../../src/control/server.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { recordKey } from '../../src/records/kind.ts'
import { RootRecord } from '../../src/tables/root-record.ts'
import { node, sessionOf } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'
import { exited, filesIn, writeFiles } from './folders.js'

/** A ring of one in this process, so that a test can choose what it loses. The commands are real processes. */
async function setUp(...createFlags) {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const cli = workspace.folder()
  let member = await node({ dataDir: cli.dataDir, found: true })
  const server = await ControlServer.listen({ host: '127.0.0.1', port: 0, node: () => member, onLeft() {} })
  onTestFinished(() => server.close())
  await publishAccess(cli.dataDir, server.access)
  const info = await cli.json('volume', 'create', 'work', ...createFlags)
  const folder = workspace.path('folder')

  /** Pushes these files, and gives the blocks that were stored for them. */
  async function push(files, ...flags) {
    const puts = vi.spyOn(sessionOf(member).dhash, 'put')
    await cli.text('volume', 'push', writeFiles(folder, files), 'work', ...flags)
    const keys = puts.mock.calls.map(([key]) => key).filter((key) => key === keyOf(key.slice(0, 64), BLOCK))
    puts.mockRestore()
    const { holdings } = sessionOf(member).replicator
    return Promise.all(keys.map(async (key) => ({ key, size: (await holdings.get(key)).body.length })))
  }

  async function lose(entries) {
    expect(entries).not.toEqual([])
    const { holdings } = sessionOf(member).replicator
    for (const { key } of entries) await holdings.drop({ key, ...(await holdings.head(key)) }, () => true)
    // A restart empties the caches.
    await member.stop()
    member = await node({ dataDir: cli.dataDir })
  }

  async function expectWhole() {
    const copy = workspace.path('copy')
    const [checked] = await Promise.all([cli.json('volume', 'check', 'work'), cli.text('volume', 'pull', 'work', copy)])
    expect(checked).toEqual({ files: Object.keys(filesIn(folder)).length, missing: [], minCopies: 1 })
    expect(filesIn(copy)).toEqual(filesIn(folder))
  }
  return { workspace, cli, info, folder, push, lose, expectWhole, member: () => member }
}

const text = (length) => randomBytes(length / 2).toString('hex')
/** No chunk of rows is as large as the one block of such a file. */
const LARGE = 200_000
const contentOf = (blocks) => blocks.filter(({ size }) => size >= LARGE)

test('a push says to delete an old version whose content is lost', async () => {
  const { cli, folder, push, lose, member } = await setUp()
  await (await member().volumes.open('work')).objects.setVersioning('enabled')
  const old = await push({ 'a.txt': text(LARGE) })
  await push({ 'a.txt': 'new' })
  await lose(contentOf(old))
  const { stderr } = await cli.run('volume', 'push', folder, 'work', '--verify')
  expect(stderr).toMatch(/1 old version: "a\.txt \(version \w+\)"\. Delete /)
  expect(stderr).not.toContain('Push a folder')
})

test('lost content is named by check, and mended by the next push, or by one with --verify', async () => {
  const { cli, folder, push, lose, expectWhole } = await setUp()
  await push({ sound: text(LARGE) })
  const blocks = contentOf(await push({ 'in/lost': text(LARGE) }))
  await lose(blocks)
  expect(await cli.json('volume', 'push', folder, 'work', '--verify')).toMatchObject({ files: 1, conflicts: [] })

  await lose(blocks)
  const checked = await cli.run('volume', 'check', 'work', '--json')
  expect([checked.status, JSON.parse(checked.stdout)]).toEqual([3, { files: 2, missing: ['in/lost'], minCopies: 0 }])
  expect(await cli.json('volume', 'push', folder, 'work')).toMatchObject({ files: 1, conflicts: [] })
  await expectWhole()
})

test('a pull keeps the last copy of a renamed file whose content is lost, and has the next push mend it', async () => {
  const { workspace, cli, folder, push, lose, expectWhole } = await setUp()
  const [copy, before] = [workspace.path('copy'), text(LARGE)]
  await push({ before })
  await cli.text('volume', 'pull', 'work', copy)
  // It is edited too, or the pull would need nothing from the ring.
  renameSync(`${folder}/before`, `${folder}/after`)
  await lose(contentOf(await push({ after: `${before}, edited`, sound: 'new' }, '--delete')))

  expect(await cli.run('volume', 'pull', 'work', copy, '--delete')).toMatchObject(exited(3, /Cannot pull "after"/))
  expect(filesIn(copy)).toEqual({ before, sound: 'new' })
  await push({})
  await expectWhole()
})

test('a push sends the content of a renamed file if the ring has lost it', async () => {
  const { folder, push, lose, expectWhole } = await setUp()
  await lose(contentOf(await push({ before: text(LARGE) })))
  renameSync(`${folder}/before`, `${folder}/after`)
  await push({}, '--delete', '--verify')
  await expectWhole()
})

test('lost rows cost a pull nothing but themselves, and a push of the original mends them', async () => {
  const { workspace, cli, push, lose, expectWhole } = await setUp()
  const files = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`${index % 4}/${index}`, text(2000)]))
  const [kept, fresh] = [workspace.path('kept'), workspace.path('fresh')]
  const leaves = (await push(files)).filter(({ size }) => size > 4000)
  await cli.text('volume', 'pull', 'work', kept)
  await lose([leaves[Math.floor(leaves.length / 2)]])

  const [checked, ...pulls] = await Promise.all([
    cli.run('volume', 'check', 'work'),
    cli.run('volume', 'pull', 'work', kept, '--delete', '--force'),
    cli.run('volume', 'pull', 'work', fresh),
  ])
  for (const result of [checked, ...pulls]) expect(result).toMatchObject(exited(3, /To mend/))
  expect(filesIn(kept)).toEqual(files)
  const sound = Object.keys(filesIn(fresh))
  expect(files).toMatchObject(filesIn(fresh))
  expect(sound.length).toBeGreaterThan(100)
  const named = Object.keys(files).filter((path) => pulls[0].stderr.includes(`version of "${path}"`))
  expect([...sound, ...named].toSorted()).toEqual(Object.keys(files).toSorted())

  // Pushing what was rescued must not pass the volume off as whole.
  expect(await cli.run('volume', 'push', fresh, 'work')).toMatchObject(exited(0, /does not mend/))
  await push({})
  await expectWhole()
  expect(await cli.json('volume', 'pull', 'work', kept, '--delete')).toMatchObject({ files: 0, deleted: 0 })
})

test('a volume that has lost its root is mended by a push, and keeps its token and its kind', async () => {
  const { cli, folder, push, lose, expectWhole } = await setUp('--public')
  const addresses = vi.spyOn(RootRecord.prototype, 'address')
  onTestFinished(() => addresses.mockRestore())
  await push({ small: 'text', large: text(LARGE) })
  const token = await cli.text('volume', 'share', 'work')
  await lose([{ key: recordKey(addresses.mock.results[0].value.id) }])

  expect(await cli.run('volume', 'pull', 'work', folder, '--delete')).toMatchObject(exited(3, /lost/))
  await push({})
  await expectWhole()
  expect(await cli.json('volume', 'ls', token)).toHaveLength(2)
  expect(await cli.json('volume', 'ls')).toMatchObject([{ name: 'work', public: true }])
})

test('a folder still knows what it has seen after the volume has been made again', async () => {
  const { cli, folder, push, lose } = await setUp()
  const addresses = vi.spyOn(RootRecord.prototype, 'address')
  onTestFinished(() => addresses.mockRestore())
  await push({ edited: 'old' })
  const other = `${folder}-other`
  await cli.text('volume', 'pull', 'work', other)
  await lose([{ key: recordKey(addresses.mock.results[0].value.id) }])
  await push({})
  const pushed = await cli.json('volume', 'push', writeFiles(other, { edited: 'newer' }), 'work')
  expect(pushed).toMatchObject({ files: 1, conflicts: [] })
})

test('prune asks first, and then frees the history and none of the present files', async () => {
  const { cli, push, expectWhole } = await setUp()
  for (let night = 0; night < 3; night++) await push({ backup: text(LARGE) })
  expect(await cli.run('volume', 'prune', 'work')).toMatchObject(exited(1, /all earlier snapshots.*Add --yes/))
  expect(await cli.json('volume', 'prune', 'work', '--keep', '1d', '--yes')).toEqual({ snapshots: 0 })
  expect((await cli.json('volume', 'prune', 'work', '--yes')).snapshots).toBeGreaterThanOrEqual(2)
  expect((await cli.json('gc')).freedBytes).toBeGreaterThanOrEqual(2 * LARGE)
  await expectWhole()
})

test('a folder state from before checkpoints still tells edits from deletions', async () => {
  const { cli, info, folder, push, member } = await setUp()
  const files = { edited: 'old', removed: 'old', theirs: 'old', gone: 'old' }
  await push(files)
  const { ino, birthtimeNs, dev } = lstatSync(folder, { bigint: true })
  const sha256 = (input) => createHash('sha256').update(input).digest()
  const lines = (await cli.json('volume', 'ls', 'work')).map(({ path, version, mode }) => {
    const { size, mtimeMs, ctimeMs } = lstatSync(`${folder}/${path}`)
    const hash = sha256(files[path]).toString('base64url', 0, 16)
    return `\n${JSON.stringify([path, { size, mode, mtimeMs, ctimeMs, version, volumeMode: mode, hash }])}`
  })
  const name = sha256(`${info.id} ${info.createdAtMs} ${ino} ${birthtimeNs || dev} ${folder}`).toString('hex', 0, 16)
  rmSync(`${cli.dataDir}/folders`, { recursive: true })
  writeFiles(cli.dataDir, { [`folders/${name}.jsonl`]: lines.join('') })

  const volume = await member().volumes.open('work')
  await volume.writeFile('theirs', 'newer')
  await volume.rm('gone')
  rmSync(`${folder}/removed`)
  const pushed = await cli.json('volume', 'push', writeFiles(folder, { edited: 'newer' }), 'work', '--delete')
  expect(pushed).toMatchObject({ files: 1, deleted: 1, conflicts: [] })
  await cli.text('volume', 'pull', 'work', folder, '--delete')
  expect(filesIn(folder)).toEqual({ edited: 'newer', theirs: 'newer' })
})
