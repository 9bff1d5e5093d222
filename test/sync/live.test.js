// Folders that real nodes keep in step, on real disks. The tests share a ring, and each has a volume of its own.
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import * as fs from 'node:fs'
import { createServer } from 'node:net'
import { dirname } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { createTestnet } from '../../src/service/testnet.ts'
import { nodeParts } from '../../src/sync/live/node-parts.ts'
import { SyncedFolders } from '../../src/sync/live/synced-folders.ts'
import { folder, testnet } from '../support/nodes.js'

const { signal } = new AbortController()
let ring
beforeAll(async () => void (ring = await createTestnet(3)))
afterAll(() => ring.stop())

/** A folder that `node` keeps in step with the volume of this token. `disk` replaces some of the disk's calls. */
async function place(node, token, { files = {}, exclude = [], disk = () => ({}) } = {}) {
  const [root, said] = [`${fs.realpathSync(folder())}/work`, []]
  const write = (path, content) => {
    fs.mkdirSync(dirname(`${root}/${path}`), { recursive: true })
    fs.writeFileSync(`${root}/${path}`, content)
  }
  for (const [path, content] of Object.entries(files)) write(path, content)
  const parts = nodeParts(node, folder(), (message) => said.push(message))
  parts.fs = { ...parts.fs, ...disk(parts.fs) }
  let folders = new SyncedFolders(parts)
  onTestFinished(() => folders.stop())
  await folders.add(root, token, exclude, signal)
  return {
    root,
    said,
    write,
    files: () => filesIn(root),
    status: () => folders.at(root).status(),
    settled: () => folders.at(root).settled(),
    confirm: () => folders.confirm(root, signal),
    restore: () => folders.at(root).decide(true),
    add: () => folders.add(root, token, exclude, signal),
    remove: () => folders.remove(root),
    stop: () => folders.stop(),
    start: () => (folders = new SyncedFolders(parts)).start(),
  }
}

function filesIn(root) {
  const entries = fs.readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  const paths = entries.map(({ parentPath, name }) => `${parentPath}/${name}`)
  return Object.fromEntries(paths.map((path) => [path.slice(root.length + 1), fs.readFileSync(path, 'utf8')]))
}

let volumes = 0
async function pair(options, nodes = ring.nodes) {
  const volume = await nodes[0].volumes.create(`volume ${++volumes}`)
  const token = volume.share({ write: true })
  const a = await place(nodes[0], token, options)
  await a.settled()
  const b = await place(nodes[1], token)
  await b.settled()
  return { a, b, volume, token }
}

/** Has each catch up, twice, since a conflict copy has to go back to where the conflict came from. */
async function settle(...places) {
  for (const each of [...places, ...places]) await each.settled()
}

const numbered = (count, prefix = '') =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${prefix}${index}.txt`, `file ${index}`]))

test('edits, renames and deletions go both ways by themselves, and none of them costs a rescan', async () => {
  const listed = []
  const disk = ({ list }) => ({ list: (path) => (listed.push(path), list(path)) })
  const { a, b } = await pair({
    files: { 'one.txt': '1', 'two.txt': '2', 'far/three.txt': '3', 'old/four.txt': '4' },
    disk,
  })
  listed.length = 0
  a.write('one.txt', 'edited')
  await expect.poll(b.files).toMatchObject({ 'one.txt': 'edited' })
  fs.renameSync(`${b.root}/two.txt`, `${b.root}/far/two.txt`)
  await expect.poll(a.files).not.toHaveProperty(['two.txt'])
  expect(listed).toEqual([])

  fs.renameSync(`${a.root}/old`, `${a.root}/new`)
  fs.rmSync(`${b.root}/one.txt`)
  await settle(a, b)
  a.write('new/five.txt', '5')
  const expected = { 'far/two.txt': '2', 'far/three.txt': '3', 'new/four.txt': '4', 'new/five.txt': '5' }
  await expect.poll(b.files).toEqual(expected)
  expect(a.files()).toEqual(expected)
  expect(fs.readdirSync(b.root)).toEqual(['far', 'new'])
  await expect.poll(a.status).toMatchObject({ state: 'in step', rescans: 1, files: 4, copies: 3, shortOfCopies: false })
})

test("an editor's save by rename makes no conflict, and its swap file stays here", async () => {
  const { a, b } = await pair({ files: { 'note.txt': 'first' } })
  a.write('.note.txt.swp', 'swap')
  for (const text of ['second', 'third']) {
    fs.renameSync(`${a.root}/note.txt`, `${a.root}/note.txt~`)
    a.write('note.txt', text)
    fs.rmSync(`${a.root}/note.txt~`)
    await expect.poll(b.files).toEqual({ 'note.txt': text })
  }
  expect(await a.settled()).toMatchObject({ state: 'in step' })
})

test('a file that a program is still writing is neither sent nor replaced until it is closed', async () => {
  const { a, b } = await pair({ files: { mailbox: 'old' } })
  const [download, mailbox] = [fs.openSync(`${a.root}/download`, 'w'), fs.openSync(`${a.root}/mailbox`, 'a')]
  fs.writeSync(download, 'half')
  b.write('mailbox', 'from b')
  for (const [from, to] of [
    [a, b],
    [b, a],
  ]) {
    from.write('marker', from.root)
    await expect.poll(to.files).toMatchObject({ marker: from.root })
  }
  expect(b.files()).not.toHaveProperty('download')
  expect(a.files().mailbox).toBe('old')
  expect(a.status().unsettled.paths).toEqual(expect.arrayContaining(['download', 'mailbox']))

  fs.writeSync(download, ' and the rest')
  fs.writeSync(mailbox, ' and new mail')
  for (const descriptor of [download, mailbox]) fs.closeSync(descriptor)
  await settle(a, b)
  expect(Object.values(b.files())).toEqual(expect.arrayContaining(['half and the rest', 'from b', 'old and new mail']))
  expect(b.status()).toMatchObject({ state: 'conflicts', conflicts: { count: 1 } })
})

test('an edit that is made while a change is being fetched survives', async () => {
  let onFetch
  const disk = ({ open }) => ({ open: (path, how) => (how === 'create' && onFetch?.(), open(path, how)) })
  const { a, b } = await pair({ files: { plan: 'old' }, disk })
  onFetch = () => {
    onFetch = undefined
    a.write('plan', 'mine')
  }
  b.write('plan', 'theirs')
  await expect.poll(() => Object.values(b.files()).sort()).toEqual(['mine', 'theirs'])
})

test('a file that is opened while a change is being fetched is not replaced, and its edit makes one conflict copy', async () => {
  let descriptor, opens
  const disk = ({ open, openForWriting }) => ({
    open: (path, how) => (
      how === 'create' && opens !== undefined && (descriptor ??= fs.openSync(opens, 'a')),
      open(path, how)
    ),
    // On a busy machine the list of open files is slow to make, and so is used for longer than a fetch takes.
    openForWriting: (root) => (Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100), openForWriting(root)),
  })
  const { a, b } = await pair({ files: { log: 'old' }, disk })
  opens = `${a.root}/log`
  b.write('log', 'theirs')
  await expect.poll(() => a.status().unsettled.paths).toEqual(['log'])
  fs.writeSync(descriptor, ' and mine')
  fs.closeSync(descriptor)
  await settle(a, b)
  expect(Object.values(b.files()).sort()).toEqual(['old and mine', 'theirs'])
})

test('a file that has given way to a folder of its name is not deleted when it gets that name back', async () => {
  const { a, volume } = await pair({ files: { name: 'the file', other: '' } })
  await volume.objects.put('name/inner', 'in the folder')
  expect(await a.settled()).toMatchObject({ conflicts: { count: 1 } })
  await volume.objects.remove(['name/inner'])
  await a.settled()
  a.write('other', 'a reason to push')
  await a.settled()
  expect(a.files()).toEqual({ name: 'the file', other: 'a reason to push' })
  expect(await volume.readFile('name', 'utf8')).toBe('the file')
})

test('a large deletion waits, also over a restart, while other changes go on; it can be undone or confirmed', async () => {
  const files = { ...numbered(30, 'photos/'), 'keep.txt': 'kept' }
  const { a, b } = await pair({ files })
  fs.mkdirSync(`${a.root}/photos/empty`)
  fs.renameSync(`${a.root}/photos`, `${a.root}/moved`)
  fs.renameSync(`${a.root}/moved`, `${a.root}/pictures`)
  expect(await a.settled()).toMatchObject({ state: 'in step' })
  const all = a.files()

  fs.rmSync(`${a.root}/pictures`, { recursive: true })
  const held = { state: 'waiting', needsConfirmation: true, heldDeletions: { count: 30 } }
  expect(await a.settled()).toMatchObject(held)
  await a.stop()
  await a.start()
  a.write('keep.txt', 'edited')
  expect(await a.settled()).toMatchObject(held)
  await b.settled()
  expect(b.files()).toEqual({ ...all, 'keep.txt': 'edited' })
  expect(Object.keys(a.files())).toEqual(['keep.txt'])

  expect(a.restore()).toBe(30)
  expect(await a.settled()).toMatchObject({ state: 'in step' })
  expect(a.files()).toEqual(b.files())
  expect(fs.readdirSync(`${a.root}/pictures/empty`)).toEqual([])
  fs.rmSync(`${a.root}/pictures`, { recursive: true })
  await a.settled()
  expect(await a.confirm()).toMatchObject({ files: 30 })
  await settle(a, b)
  expect(fs.readdirSync(b.root)).toEqual(['keep.txt'])
})

test('neither a restart nor a restore that fails lets held deletions through', async () => {
  let isBroken = false
  const disk = ({ open }) => ({
    open(path, how) {
      if (isBroken && how === 'create') throw new Error('the disk has failed')
      return open(path, how)
    },
  })
  const { a, volume } = await pair({ files: numbered(20), disk })
  for (const first of [0, 8]) {
    for (let index = first; index < first + 8; index++) fs.rmSync(`${a.root}/${index}.txt`)
    await a.settled()
  }
  await a.stop()
  await a.start()
  expect(await a.settled()).toMatchObject({ heldDeletions: { count: 8 } })
  isBroken = true
  a.restore()
  expect(await a.settled()).toMatchObject({ failed: { count: 8 } })
  isBroken = false
  expect(await a.settled()).toMatchObject({ state: 'in step', files: 12 })
  expect(await volume.readdir()).toHaveLength(12)

  await a.remove()
  fs.rmSync(`${a.root}/19.txt`)
  await a.add()
  expect(await a.settled()).toMatchObject({ state: 'in step', files: 12 })
})

test('a disk that is mounted inside the folder is synced, though no watch reports that', async () => {
  const mounts = new Set()
  const disk = ({ watch }) => ({
    mountsUnder: () => new Set(mounts),
    watch: (path, onChange) => watch(path, (name) => name?.startsWith('usb') || onChange(name)),
  })
  const { a, b } = await pair({ disk })
  a.write('usb/photo', 'on the disk')
  mounts.add(`${a.root}/usb`)
  await settle(a, b)
  expect(b.files()).toEqual({ 'usb/photo': 'on the disk' })
  fs.renameSync(`${a.root}/usb`, `${a.root}-unmounted`)
  fs.mkdirSync(`${a.root}/usb`)
  mounts.clear()
  expect((await a.settled()).failed.messages).toEqual([expect.stringMatching(/is not mounted/)])
  await b.settled()
  expect(b.files()).toEqual({ 'usb/photo': 'on the disk' })
})

test('rows that have only just been merged have as many copies as their roots', async () => {
  const first = await ring.nodes[0].volumes.create('merged')
  const second = await ring.nodes[1].volumes.open(first.share({ write: true }))
  await Promise.all([first.writeFile('one', '1'), second.writeFile('two', '2')])
  await expect.poll(async () => (await first.check({ only: [] })).minCopies).toBe(3)
})

test('a key that is no path, or an ignored file that is never quiet, holds up nothing else', async () => {
  const { a, b, volume } = await pair({ exclude: ['*.log'] })
  const logging = setInterval(() => fs.appendFileSync(`${a.root}/busy.log`, 'x'), 20)
  onTestFinished(() => clearInterval(logging))
  await volume.objects.put('../x', 'odd')
  a.write('plain', 'text')
  await expect.poll(b.files).toEqual({ plain: 'text' })
  await volume.objects.remove(['../x'])
  expect(await a.settled()).toMatchObject({ state: 'in step' })
})

test('a folder that is missing, replaced or emptied deletes nothing', async () => {
  const files = numbered(3)
  const { a, b } = await pair({ files })
  fs.renameSync(a.root, `${a.root}-away`)
  expect((await a.settled()).reason).toMatch(/is missing/)
  fs.mkdirSync(a.root)
  expect(await a.settled()).toMatchObject({ state: 'waiting', needsConfirmation: true })
  expect(a.files()).toEqual({})
  a.write('new.txt', 'new')
  expect(await a.confirm()).toMatchObject({ adopted: true })
  await settle(a, b)
  expect(a.files()).toEqual({ ...files, 'new.txt': 'new' })

  for (const name of fs.readdirSync(a.root)) fs.rmSync(`${a.root}/${name}`)
  expect(await a.settled()).toMatchObject({ heldDeletions: { count: 4 } })
  await b.settled()
  expect(b.files()).toEqual({ ...files, 'new.txt': 'new' })
})

test('what is ignored is left alone on both sides, and so is a socket', async () => {
  const rules = '\ufeff# Written on Windows\r\n  node_modules/\t\r\n*.log\r\n!keep.log\r\ncaf\u00e9\r\n'
  const shared = { '.ringstoreignore': rules, 'app/.ringstoreignore': '/out', 'app/src/out': 'x', 'keep.log': 'x' }
  const private_ = { 'app/node_modules/x.js': 'x', 'app/out': 'x', 'a.log': 'x', 'cafe\u0301': 'x', 'mine/a': 'x' }
  const { a, b } = await pair({ files: { ...shared, ...private_ }, exclude: ['./mine/'] })
  const server = createServer().listen(`${a.root}/socket`)
  onTestFinished(() => server.close())
  await once(server, 'listening')
  expect(await a.settled()).toMatchObject({ state: 'in step' })
  expect(b.files()).toEqual(shared)

  b.write('mine/b', 'x')
  fs.rmSync(`${b.root}/app/src`, { recursive: true })
  await settle(b, a)
  expect(a.files()).not.toHaveProperty(['mine/b'])
  a.write('.ringstoreignore', 'node_modules/\nkeep.log')
  await settle(a, b)
  expect(b.files()).toMatchObject({ 'a.log': 'x', 'keep.log': 'x', 'mine/b': 'x' })
  expect(a.files()).toMatchObject(private_)

  a.write('.ringstoreignore', 'node_modules/ # large')
  expect((await a.settled()).reason).toMatch(/Put a comment on a line of its own/)
})

test('what the rules keep back stays here, though they are new to this folder, lose a conflict, or are deleted', async () => {
  const { a, volume, token } = await pair({ files: { 'app/.ringstoreignore': 'secret\n*.log\n!keep.log', other: '' } })
  const late = await place(ring.nodes[2], token, { files: { 'app/secret': 'x', 'app/keep.log': 'late' } })
  await settle(late, a)
  await late.stop()
  late.write('app/.ringstoreignore', 'secret\nanother')
  late.write('app/another', 'x')
  late.write('app/keep.log', 'mine')
  a.write('app/.ringstoreignore', 'secret\n*.log\n!keep.log\n# edited')
  a.write('app/keep.log', 'theirs')
  await a.settled()
  await late.start()
  await settle(late, a)
  expect(Object.values(a.files())).toEqual(expect.arrayContaining(['mine', 'theirs']))
  expect(a.status().conflicts.count).toBe(2)

  fs.renameSync(`${a.root}/app`, `${a.root}/moved`)
  await settle(a, late)
  expect(await volume.readdir('', { recursive: true })).not.toContainEqual(expect.stringMatching(/secret|another|^app/))
  expect(late.files()).toMatchObject({ 'app/secret': 'x', 'app/another': 'x' })
})

test.for(['neither', 'one', 'both'])(
  'commits that two machines make at once are all kept on branches, when %s has run git gc',
  async (packs) => {
    const env = { ...process.env, GIT_CONFIG_GLOBAL: '/dev/null' }
    const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com']
    const git = ({ root }, ...args) =>
      execFileSync('git', [...identity, ...args], { cwd: root, env, stdio: 'pipe' }).toString()
    const commit = (where, name) => {
      where.write(name, name)
      git(where, 'add', name)
      git(where, 'commit', '-m', name)
    }
    const { a, b } = await pair()
    git(a, 'init', '--initial-branch=main', '--template=')
    commit(a, 'first')
    await settle(a, b)
    await b.stop()
    commit(a, 'on-a')
    commit(b, 'on-b')
    for (const where of { neither: [], one: [a], both: [a, b] }[packs]) git(where, 'gc')
    await a.settled()
    await b.start()
    await settle(b, a)
    for (const where of [a, b]) {
      git(where, 'gc', '--prune=now')
      git(where, 'fsck')
      expect(git(where, 'log', '--all', '--format=%s').trim().split('\n').sort()).toEqual(['first', 'on-a', 'on-b'])
    }
    const branch = git(a, 'branch', '--list', '*conflict*').trim()
    for (const args of ['reset', 'add -A', 'commit -m both', `merge --no-edit ${branch}`, `branch -d ${branch}`])
      git(a, ...args.split(' '))
    expect(git(a, 'ls-files')).toBe('first\non-a\non-b\n')
  },
)

test('it rescans when the system has dropped events, or has no more watches', async () => {
  const { a, b } = await pair({ files: { 'x.log': '', 'y.log': '' }, exclude: ['*.log'] })
  // This process reads no events meanwhile, so the queue fills. Only an event that equals the last one is merged.
  const queued = Number(fs.readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'))
  for (let count = 0; count <= queued; count++) fs.utimesSync(`${a.root}/${count % 2 ? 'x' : 'y'}.log`, count, count)
  a.write('unreported.txt', 'found')
  await expect.poll(b.files).toEqual({ 'unreported.txt': 'found' })

  const watch = vi.fn(() => {
    throw Object.assign(new Error('no more watches'), { code: 'ENOSPC' })
  })
  const { a: unwatched, b: other } = await pair({ disk: () => ({ watch }) })
  unwatched.write('scanned.txt', 'found')
  expect(await unwatched.settled()).toMatchObject({ state: 'in step', watched: false })
  await expect.poll(other.files).toEqual({ 'scanned.txt': 'found' })
})

test('names from macOS and Windows, links and modes arrive as they are, and a change of case is a rename', async () => {
  const files = {
    'Cafe\u0301.txt': 'decomposed',
    'cur/1.host:2,S': 'mail',
    'a\\b. ': 'odd',
    'Icon\r': '',
    Readme: 'text',
  }
  // Like those systems, this disk finds a name in any case.
  const disk = ({ stat }) => ({
    stat: (path) => stat(path) ?? (/\/readme$/i.test(path) ? stat(`${dirname(path)}/README`) : undefined),
  })
  const { a, b } = await pair({ files, disk })
  fs.symlinkSync('../Readme', `${a.root}/cur/link`)
  fs.chmodSync(`${a.root}/Icon\r`, 0o755)
  fs.renameSync(`${a.root}/Readme`, `${a.root}/README`)
  await settle(a, b)
  expect(b.files()).toEqual({ ...files, Readme: undefined, README: 'text' })
  expect(fs.readlinkSync(`${b.root}/cur/link`)).toBe('../Readme')
  expect(fs.statSync(`${b.root}/Icon\r`).mode & 0o777).toBe(0o755)
})

test('while one of two hosts is asleep, changes reach the other, and are short of copies until it wakes', async () => {
  const two = await testnet(2, { dataDir: folder() })
  const [awake, asleep] = two.nodes
  const { a, b } = await pair({ files: { 'old.txt': 'old', 'more.txt': 'more' } }, [awake, await two.client()])
  await two.kill(asleep)
  b.write('new.txt', 'new')
  fs.rmSync(`${b.root}/old.txt`)
  await expect.poll(a.files).toMatchObject({ 'new.txt': 'new' })
  expect(await b.settled()).toMatchObject({ copies: 1, shortOfCopies: true })

  await two.restart(asleep)
  await expect.poll(b.status).toMatchObject({ state: 'in step', copies: 2, shortOfCopies: false })
  await expect.poll(a.files).toEqual({ 'more.txt': 'more', 'new.txt': 'new' })
})

test('three folders under random work and restarts converge, and lose nothing that nobody gave up', async () => {
  const { a, b, token } = await pair()
  const places = [a, b, await place(ring.nodes[2], token)]
  const kept = new Set()
  const pick = (items) => items[Math.floor(Math.random() * items.length)]
  const story = []
  for (let step = 0; step < 150; step++) {
    const here = pick(places)
    const files = here.files()
    const [from, to] = [
      pick(Object.keys(files).filter((path) => !path.includes('.ringstore-'))),
      pick(['', 'x/', 'x/y/']) + pick(['a', 'b', 'c', 'd']),
    ]
    const action = from === undefined ? 'write' : pick(['write', 'write', 'move', 'remove'])
    story.push(`${places.indexOf(here)} ${action} ${from} ${to}`)
    if (from !== to || action !== 'move') kept.delete(files[action === 'remove' ? from : to])
    fs.mkdirSync(`${here.root}/x/y`, { recursive: true })
    if (action === 'write') here.write(to, `value ${step}`)
    else if (action === 'move') fs.renameSync(`${here.root}/${from}`, `${here.root}/${to}`)
    else fs.rmSync(`${here.root}/${from}`)
    if (action === 'write') kept.add(`value ${step}`)
    if (step % 50 === 49) await here.stop().then(here.start)
    // The pauses are part of the work: some changes meet a round that is under way, and some do not.
    await sleep(Math.random() * 60)
  }
  for (const each of [...places, ...places, ...places])
    if ((await each.settled()).needsConfirmation) await each.confirm()
  await settle(...places)
  for (const each of places) expect(each.files(), story.join('\n')).toEqual(a.files())
  expect(Object.values(a.files()), story.join('\n')).toEqual(expect.arrayContaining([...kept]))
})
