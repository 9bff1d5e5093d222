import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { createFiles } from '../../src/files/index.ts'
import { createNode } from '../../src/index.ts'
import { MemoryBlocks } from '../support/memory-blocks.js'
import { Workspace } from '../support/processes.js'
import { snapshot, writeAwkwardTree } from '../support/trees.js'

const HELLO = 'bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e'

const workspace = new Workspace()
let node
let source
let root

beforeAll(async () => {
  node = await workspace.startNode()
  source = writeAwkwardTree(workspace.path('source'))
  root = await node.text('add', source)
  await node.feed('hello world', 'add', '-')
})
afterAll(() => workspace.close())

function newFolder() {
  const path = workspace.path('folder')
  mkdirSync(path)
  return path
}

test('add prints the CID and nothing else, and cat prints the bytes and nothing else', async () => {
  expect(await node.feed('hello world', 'add', '-')).toMatchObject({
    status: 0,
    stdout: `${HELLO}\n`,
    stderr: expect.stringMatching(/^warning: .*only one copy.*\n$/),
  })
  expect(await node.run('cat', ` "${HELLO}" `)).toMatchObject({ status: 0, stdout: 'hello world', stderr: '' })
  expect(await node.text('cat', `${root}/-rf & ?a=b#c+%2F`)).toBe('shell and URL syntax')
  expect((await node.run('cat', `${root}/large.bin`)).bytes.equals(readFileSync(`${source}/large.bin`))).toBe(true)
  expect(await node.json('add', `${source}/empty`)).toMatchObject({ files: 1, bytes: 0, copies: 1, degraded: true })
})

test('get writes a folder as the path itself, or into an empty folder, and leaves nothing else', async () => {
  const parent = newFolder()
  expect(await node.json('get', root, '-o', `${parent}/new/copy`)).toMatchObject({ cid: root, type: 'folder' })
  expect(snapshot(parent)).toEqual(new Map([['new', new Map([['copy', snapshot(source)]])]]))

  const empty = newFolder()
  const { ino } = lstatSync(empty)
  await node.text('get', root, '-o', empty)
  expect(snapshot(empty)).toEqual(snapshot(source))
  expect(lstatSync(empty).ino).toBe(ino)
})

test('get replaces a file or link only when forced, never writes through a link, and never replaces a folder', async () => {
  const folder = newFolder()
  writeFileSync(`${folder}/mine`, 'mine')
  symlinkSync('mine', `${folder}/link`)
  symlinkSync('absent', `${folder}/dangling`)
  const before = snapshot(folder)
  for (const name of ['mine', 'link', 'dangling']) {
    const refused = await node.run('get', HELLO, '-o', `${folder}/${name}`)
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringMatching(/already exists.*--force/) })
  }
  expect((await node.run('get', root, '-o', folder, '--force')).stderr).toMatch(/is not empty/)
  expect((await node.run('get', HELLO, '-o', folder, '--force')).stderr).toMatch(/is a folder/)
  expect(snapshot(folder)).toEqual(before)

  await node.text('get', HELLO, '-o', `${folder}/link`, '--force')
  expect(readFileSync(`${folder}/link`, 'utf8')).toBe('hello world')
  expect(readFileSync(`${folder}/mine`, 'utf8')).toBe('mine')
})

test('a get that fails half way leaves nothing, and keeps the file that it was to replace', async () => {
  const blocks = new MemoryBlocks()
  const cid = String(await createFiles(blocks).add(randomBytes(3 * 2 ** 20)))
  const writer = await createNode({ invite: await node.text('invite', '--role', 'writer') })
  try {
    for (const { cid: block } of blocks.puts.toSpliced(2, 1)) {
      await writer.blocks.put(await blocks.get(block), { codec: block.code })
    }
  } finally {
    await writer.stop()
  }

  const folder = newFolder()
  writeFileSync(`${folder}/old`, 'old')
  const before = snapshot(folder)
  expect(await node.run('get', cid, '-o', `${folder}/old`, '--force')).toMatchObject({ status: 3 })
  expect(snapshot(folder)).toEqual(before)

  const checked = await node.run('check', cid, '--json')
  expect(checked.status).toBe(3)
  expect(JSON.parse(checked.stdout)).toEqual({ blocks: 4, missing: 1, minCopies: 0 })
})

test('ls shows odd names safely, and gives them exactly as JSON', async () => {
  const listing = await node.text('ls', root)
  expect(listing).toContain('"line\\nbreak \\u001b[31m"')
  expect(listing).toMatch(/3 MiB {2}large\.bin$/m)
  expect(listing).toMatch(/ to-file -> large\.bin$/m)
  expect(new Set((await node.json('ls', root)).map(({ name }) => name))).toEqual(new Set(readdirSync(source)))
  expect(await node.json('ls', `${root}/nothing/inside`)).toEqual([])
})

test('a link given to add is stored as a link, with a warning', async () => {
  const added = await node.run('add', `${source}/to-file`)
  expect(added.stderr).toMatch(/only the link is stored/)
  const copy = workspace.path('link')
  await node.text('get', added.stdout.trim(), '-o', copy)
  expect(snapshot(copy)).toBe('link to large.bin')
})

test('cat ends quietly when its reader goes away', async () => {
  const cat = node.spawn('cat', `${root}/large.bin`)
  await once(cat.child.stdout, 'data')
  cat.child.stdout.destroy()
  expect(await cat.exited).toMatchObject({ status: 0, stderr: '' })
})

test('an add that is interrupted prints no CID, and the node carries on', async () => {
  const add = node.spawn('add', '-')
  await new Promise((resolve) => add.child.stdin.write(randomBytes(4 * 2 ** 20), resolve))
  expect(await add.kill('SIGINT')).toMatchObject({ status: 130, stdout: '', stderr: '' })
  expect(await node.text('cat', HELLO)).toBe('hello world')
})

test.each([
  ['SIGTERM', 4, /stopped before the command finished/],
  ['SIGKILL', 1, /went away before the command finished/],
])('a transfer says so when its node gets %s', async (signal, status, message) => {
  const doomed = await workspace.startNode()
  const add = doomed.spawn('add', '-')
  await new Promise((resolve) => add.child.stdin.write(randomBytes(32 * 2 ** 20), resolve))
  await doomed.process.kill(signal)
  expect(await add.exited).toMatchObject({ status, stdout: '', stderr: expect.stringMatching(message) })
  expect(existsSync(`${doomed.dataDir}/control.json`)).toBe(signal === 'SIGKILL')
})
