import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import * as fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { node } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'
import { snapshot, writeAwkwardTree } from '../support/trees.js'

const workspace = new Workspace()
let first, second, third
beforeAll(async () => void ([first, second, third] = await workspace.startRing(3)))
afterAll(() => workspace.close())

const volume = (...args) => first.json('volume', ...args)
const read = (path) => fs.readFileSync(path, 'utf8')

function folderOf(files) {
  const root = workspace.path('folder')
  fs.mkdirSync(root)
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(`${root}/${name}`, content)
  return root
}

function modesAndTimes(root) {
  return execFileSync('find', ['.', '-mindepth', '1', '-printf', '%p %m %Ts\\0'], { cwd: root })
    .toString()
    .split('\0')
    .sort()
}

test('two folders that change one file keep both versions, and nothing is deleted unasked', async () => {
  const [a, b] = [folderOf({ 'f.txt': 'old', gone: '1', edited: '1' }), workspace.path('b')]
  await volume('create', 'pair')
  await volume('push', a, 'pair')
  await volume('pull', 'pair', b)
  fs.writeFileSync(`${a}/f.txt`, 'aaa')
  fs.writeFileSync(`${b}/f.txt`, 'bbb')
  fs.writeFileSync(`${b}/edited`, '2')
  for (const name of ['gone', 'edited']) fs.rmSync(`${a}/${name}`)
  expect(await volume('push', a, 'pair', '--dry-run')).toMatchObject({
    changes: [{ action: 'replace', path: 'f.txt' }],
  })
  expect(await volume('push', a, 'pair', '--delete')).toMatchObject({ files: 1, deleted: 2 })

  const refused = await first.run('volume', 'pull', 'pair', b)
  expect([refused.status, refused.stderr]).toEqual([1, expect.stringMatching(/f\.txt" has changed both here and in/)])
  expect([read(`${b}/f.txt`), read(`${b}/gone`)]).toEqual(['bbb', '1'])
  const [{ copy }] = (await volume('push', b, 'pair')).conflicts
  await volume('pull', 'pair', b, '--delete')
  expect(snapshot(b)).toEqual(snapshot(folderOf({ 'f.txt': 'aaa', [copy]: 'bbb', edited: '2' })))
  expect(await volume('push', a, 'pair', '--delete')).toMatchObject({ files: 0, deleted: 0 })
})

test('what cannot be pushed is named, and the other files go through', async () => {
  // It is larger than all the buffers on its way, so reading it has to wait for the ring.
  const root = folderOf({ good: 'fine', growing: Buffer.alloc(24 * 2 ** 20) })
  execFileSync('mkfifo', [`${root}/pipe`])
  fs.writeFileSync(Buffer.concat([Buffer.from(`${root}/latin`), Buffer.of(0xe9)]), '')
  const writer = spawn('sh', ['-c', 'echo; while :; do printf x 1<>growing; done'], { cwd: root })
  onTestFinished(() => writer.kill())
  await once(writer.stdout, 'data')
  await volume('create', 'faults')
  const { status, stderr } = await first.run('volume', 'push', root, 'faults')
  writer.kill()
  expect(status).toBe(1)
  for (const cause of [
    /pipe": it is a named pipe/,
    /latin.*not valid UTF-8/,
    /growing" changed while it was being read/,
  ])
    expect(stderr).toMatch(cause)
  expect(await volume('ls', 'faults')).toMatchObject([{ path: 'good' }])
})

test('a pull writes nothing through a link, and names what the file system cannot hold', async () => {
  const { volumes } = await node({ invite: await first.text('invite', '--role', 'writer'), listen: [] })
  const theirs = await volumes.create('theirs')
  for (const path of ['out/file', 'n'.repeat(300), 'good'])
    await theirs.writeFile(path, 'x', { recursive: true, mode: 0o4755 })
  const [root, outside] = [folderOf({}), folderOf({})]
  fs.symlinkSync(outside, `${root}/out`)
  const { status, stderr } = await first.run('volume', 'pull', theirs.share(), root)
  expect(status).toBe(1)
  for (const cause of [/"out": a file or link of that name is in the way/, /nnn": name too long/])
    expect(stderr).toMatch(cause)
  expect([fs.readdirSync(root), fs.readdirSync(outside)]).toEqual([['good', 'out'], []])
  expect(fs.statSync(`${root}/good`).mode & 0o7777).toBe(0o755)
})

test('a real tree survives a push, the death of the pushing node, and a pull with only the token', async () => {
  const [root, copy] = [writeAwkwardTree(workspace.path('tree')), workspace.path('copy')]
  for (const name of ['commander', 'multiformats', 'libp2p']) {
    const source = fileURLToPath(new URL(`../../node_modules/${name}`, import.meta.url))
    fs.cpSync(source, `${root}/${name}`, { recursive: true })
  }
  fs.chmodSync(`${root}/empty`, 0o750)
  await third.text('volume', 'create', 'tree')
  await third.text('volume', 'push', root, 'tree')
  expect(await third.json('volume', 'push', root, 'tree')).toMatchObject({ files: 0 })
  expect(await third.json('volume', 'log', 'tree')).toHaveLength(2)
  const token = await third.text('volume', 'share', 'tree')
  await third.process.kill()

  await second.text('volume', 'pull', token, copy)
  expect(snapshot(copy)).toEqual(snapshot(root))
  expect(modesAndTimes(copy)).toEqual(modesAndTimes(root))
  expect(await second.json('volume', 'pull', token, root)).toMatchObject({ files: 0, failed: [] })
})
