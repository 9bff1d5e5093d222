// What the next mount makes of the files that one has left behind.
import { createHash, randomBytes } from 'node:crypto'
import { chownSync, existsSync, readdirSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs'
import { open, readFile } from 'node:fs/promises'
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { Workspace } from '../support/processes.js'
import { MiB, run, writeTree } from './support/clients.js'
import { mounted, outboxOf } from './support/mounts.js'

const workspace = new Workspace()
afterAll(() => workspace.close())

const shell = (script) => run(workspace, 'sh', ['-ec', script], { PATH: '/usr/bin:/bin:/usr/sbin:/sbin' })

async function nodeWith(files) {
  const node = await workspace.startNode()
  onTestFinished(() => node.process.kill())
  await node.text('volume', 'create', 'work')
  await node.text('volume', 'push', writeTree(workspace.path('source'), files), 'work')
  return node
}

/** Mounts again, and gives what the volume has then, with the marks of conflict copies cut short. */
async function afterNextMount(node, dir) {
  expect(await (await mounted(node, 'work', dir)).kill('SIGINT')).toMatchObject({ status: 0 })
  expect(outboxOf(node)).toEqual([])
  const [pulled, files] = [workspace.path('pulled'), {}]
  await node.text('volume', 'pull', 'work', pulled)
  for (const { path } of await node.json('volume', 'ls', 'work'))
    files[path.replace(/ \(conflict .*\)/, ' (conflict)')] = await readFile(`${pulled}/${path}`, 'utf8')
  return files
}

test('after a power cut, a closed file is sent whole, and one that was being written replaces nothing', async () => {
  const node = await nodeWith({ closed: 'good', torn: 'good', reopened: 'good' })
  const [dir, disk, cache] = [workspace.path('mount'), workspace.path('disk'), `${node.dataDir}/mounts`]
  await shell(`truncate -s 32M ${disk}; mkfs.ext4 -q ${disk}; mkdir ${cache}; mount -o loop ${disk} ${cache}`)
  onTestFinished(() => shell(`umount -l ${cache}`))
  const mount = await mounted(node, 'work', dir)
  const text = randomBytes(MiB).toString('hex')
  const [closed, torn, first] = await Promise.all(
    ['closed', 'torn', 'reopened'].map((name) => open(`${dir}/${name}`, 'w')),
  )
  const second = await open(`${dir}/reopened`, 'r+')
  // With the node gone, nothing leaves the disk that is about to lose power.
  await node.process.kill()
  await Promise.all([closed.writeFile(text), torn.write('half of'), first.write('as it was synced')])
  await Promise.all([closed.close(), expect(first.sync()).rejects.toMatchObject({ code: 'EIO' })])
  await second.write('TORN', 0)
  await expect.poll(() => outboxOf(node).filter((name) => name.endsWith('.json'))).toHaveLength(2)

  // This commits ext4's journal, as 5 s would: every name is on the disk, and only the content that has been flushed.
  await shell(`touch ${cache}/tick; sync ${cache}/tick; cp ${disk} ${disk}.cut`)
  await mount.kill()
  await Promise.allSettled([torn, first, second].map((file) => file.close()))
  await shell(`umount ${cache}; mount -o loop ${disk}.cut ${cache}`)
  await node.start()
  const { closed: sent, ...others } = await afterNextMount(node, dir)
  expect([sent === text, others]).toEqual([true, { torn: 'good', reopened: 'as it was synced' }])
})

test('a file that is still being written when a mount has to stop is kept beside the stored one', async () => {
  const node = await nodeWith({ doc: 'good' })
  const dir = workspace.path('mount')
  const mount = await mounted(node, 'work', dir)
  const file = await open(`${dir}/doc`, 'w')
  await file.write('half of')
  await node.process.kill()
  expect(await mount.kill('SIGINT')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('("doc") did not reach'),
  })
  await Promise.allSettled([file.close()])
  await node.start()
  expect(await afterNextMount(node, dir)).toEqual({ doc: 'good', 'doc (conflict)': 'half of' })
})

test('a second Ctrl-C ends the wait for a file that is still open, and keeps that file', async () => {
  const node = await nodeWith({ doc: 'good' })
  const dir = workspace.path('mount')
  const mount = await mounted(node, 'work', dir)
  const file = await open(`${dir}/doc`, 'w')
  await file.write('half of')
  mount.child.kill('SIGINT')
  await mount.printed('stderr', /Waiting for 1 file .* Ctrl-C again/)
  // One that follows the first at once counts as its echo.
  const interrupt = () => mount.stderr.includes('("doc") did not reach') || !mount.child.kill('SIGINT')
  await expect.poll(interrupt).toBe(true)
  expect(await mount.exited).toMatchObject({ status: 1, stderr: expect.stringContaining('("doc") did not reach') })
  await Promise.allSettled([file.close()])
  expect(await afterNextMount(node, dir)).toEqual({ doc: 'good', 'doc (conflict)': 'half of' })
})

test("what a killed mount of root's has yet to send belongs to the data folder's user", async () => {
  const node = await nodeWith({ doc: 'old' })
  const [dir, user] = [workspace.path('mount'), 65_534]
  chownSync(node.dataDir, user, user)
  const mount = await mounted(node, 'work', dir)
  const file = await open(`${dir}/doc`, 'w')
  await node.process.kill()
  await file.write('new')
  await file.close()
  await expect.poll(() => outboxOf(node).filter((name) => name.endsWith('.json'))).toHaveLength(1)
  await mount.kill()
  expect(outboxOf(node).map((name) => statSync(`${node.dataDir}/mounts/${name}`).uid)).toEqual([user, user])
})

test('unsent files stay on the disk when their volume is removed, and never reach a new one of that name', async () => {
  const node = await nodeWith({ doc: 'old' })
  const dir = workspace.path('mount')
  const mount = await mounted(node, 'work', dir)
  const file = await open(`${dir}/secret`, 'w')
  await file.write('private')
  await node.text('volume', 'rm', 'work', '--yes')
  await node.text('volume', 'create', 'work', '--public')
  await expect(file.sync()).rejects.toMatchObject({ code: 'EIO' })
  await file.close()
  const { status, stderr } = await mount.kill('SIGINT')
  const [line, kept] = /"secret" is in (.+)/.exec(stderr)
  expect(status).toBe(1)
  const next = await (await mounted(node, 'work', dir)).kill('SIGINT')
  expect(next).toMatchObject({ status: 0, stderr: expect.stringContaining(line) })
  expect([await node.json('volume', 'ls', 'work'), await readFile(kept, 'utf8')]).toEqual([[], 'private'])
})

test("root's mount reads and writes nothing through links and paths in its outbox", async () => {
  const node = await nodeWith({ doc: 'old' })
  const [dir, outside] = [workspace.path('mount'), writeTree(workspace.path('outside'), { file: 'outside' })]
  const mounts = `${node.dataDir}/mounts`
  await (await mounted(node, 'work', dir)).kill()
  const outbox = `${mounts}/${readdirSync(mounts)[0]}`
  const record = (path, content) => JSON.stringify({ path, content, size: 7, replaces: null, aside: false })
  writeTree(outbox, {
    'a.json': record('by-path', `../../../../../../../../../..${outside}/file`),
    'b.json': record('by-link', 'link'),
  })
  for (const name of ['link', 'b.new']) symlinkSync(`${outside}/file`, `${outbox}/${name}`)
  const mount = await mounted(node, 'work', dir)
  const before = readdirSync(outbox)
  const file = await open(`${dir}/draft`, 'w')
  const draft = `${outbox}/${readdirSync(outbox).find((name) => !before.includes(name))}`
  rmSync(draft)
  symlinkSync(`${outside}/file`, draft)
  await expect(file.write('written')).rejects.toMatchObject({ code: 'EIO' })
  await mount.kill()
  await Promise.allSettled([file.close()])

  for (const folder of [outbox, mounts]) {
    renameSync(folder, workspace.path('moved'))
    symlinkSync(outside, folder)
    const refused = await node.spawn('mount', 'work', dir).exited
    expect(refused.stderr).toContain(`${folder} has to be a folder`)
  }
  expect([readdirSync(outside), await readFile(`${outside}/file`, 'utf8')]).toEqual([['file'], 'outside'])
  expect(await node.json('volume', 'ls', 'work')).toMatchObject([{ path: 'doc' }])
})

test('a mount that is unmounted from outside stores what was written last', async () => {
  const node = await nodeWith({ doc: 'old' })
  const dir = workspace.path('mount')
  const mount = await mounted(node, 'work', dir)
  await shell(`printf new >${dir}/doc; fusermount3 -u ${dir}`)
  expect(await mount.exited).toMatchObject({ status: 0 })
  expect(await afterNextMount(node, dir)).toEqual({ doc: 'new' })
})

test("what rclone's cache had yet to send is sent, unless it is torn", async () => {
  const node = await nodeWith({ edited: 'old', torn: 'good' })
  const dir = workspace.path('mount')
  const [{ id, createdAtMs }] = await node.json('volume', 'ls')
  const [{ version }] = await node.json('volume', 'ls', 'work', 'edited')
  const mark = createHash('sha256').update(`${id} ${createdAtMs} ${dir}`).digest('hex').slice(0, 16)
  const cache = `${node.dataDir}/mounts/${mark}`
  const noted = (Size, held, Fingerprint = '') =>
    JSON.stringify({ ModTime: '2026-01-02T03:04:05.678901234Z', Size, Rs: [held], Fingerprint, Dirty: true })
  writeTree(cache, {
    'vfs/volume/edited': '\0\0\0er',
    'vfsMeta/volume/edited': noted(5, { Pos: 3, Size: 2 }, `3,2026-01-01 00:00:00 +0000 UTC,${version}`),
    'vfs/volume/torn': '',
    'vfsMeta/volume/torn': noted(4, { Pos: 0, Size: 4 }),
  })
  const mount = await mounted(node, 'work', dir)
  expect([await readFile(`${dir}/edited`, 'utf8'), await readFile(`${dir}/torn`, 'utf8')]).toEqual(['older', 'good'])
  expect(await mount.kill('SIGINT')).toMatchObject({ stderr: expect.stringContaining('"torn" cannot be sent') })
  expect(await node.json('volume', 'ls', 'work')).toHaveLength(2)
  expect(existsSync(`${cache}/vfs/volume/torn`)).toBe(true)
})
