import { rmSync } from 'node:fs'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { Workspace } from '../support/processes.js'
import { exited, filesIn, writeFiles } from './folders.js'

describe('when the only host left has missed the last push', () => {
  const OLD = { changed: 'old', deleted: 'old', same: 'old', theirs: 'old' }
  const NEW = { changed: 'newer', same: 'old', theirs: 'old', 'in/new': 'newer' }
  const workspace = new Workspace()
  const [folder, other] = [workspace.path('folder'), workspace.path('other')]
  let c, client
  const volume = (...args) => client.run('volume', ...args)

  afterAll(() => workspace.close())
  beforeAll(async () => {
    const [a, b, third] = await workspace.startRing(3)
    c = third
    client = await workspace.startNode('--join', await c.text('invite', '--role', 'writer'))
    const everywhere = ['--min-copies', '3']
    await client.text('volume', 'create', 'work', ...everywhere)
    await client.text('volume', 'push', writeFiles(folder, OLD), 'work', ...everywhere)
    await client.text('volume', 'pull', 'work', other)
    // A change that c has, and that the first folder never pulls.
    await client.text('volume', 'push', writeFiles(other, { theirs: 'their edit' }), 'work', ...everywhere)
    await client.text('kv', 'put', 'key', 'old', ...everywhere)

    await c.process.kill('SIGTERM')
    rmSync(`${folder}/deleted`)
    await client.text('volume', 'push', writeFiles(folder, { changed: 'newer', 'in/new': 'newer' }), 'work', '--delete')
    await client.text('volume', 'pull', 'work', other, '--delete')
    await client.text('kv', 'put', 'key', 'newer')
    await Promise.all([a.process.kill(), b.process.kill(), client.process.kill('SIGTERM')])
    await c.start()
    await client.start()
  })

  test('reads are unavailable, name the flag that gets past that, and change nothing', async () => {
    const reads = [
      ['pull', 'work', folder, '--delete'],
      ['ls', 'work'],
      ['log', 'work'],
      ['check', 'work'],
    ]
    for (const result of await Promise.all(reads.map((args) => volume(...args))))
      expect(result).toMatchObject({ ...exited(4, /--allow-stale/), stdout: '' })
    const pushed = await volume('push', folder, 'work')
    expect(pushed).toMatchObject(exited(4, /--min-copies 1/))
    expect(pushed.stderr).not.toMatch(/allow-?stale/i)
    expect(filesIn(folder)).toEqual(NEW)
  })

  test('--allow-stale gives the last reachable state and says so, and takes no folder back to it', async () => {
    const rescued = workspace.path('rescued')
    const [pulled, kept, listed] = await Promise.all([
      volume('pull', 'work', rescued, '--allow-stale'),
      volume('pull', 'work', folder, '--allow-stale', '--delete', '--force'),
      volume('ls', 'work', 'changed', '--allow-stale', '--json'),
    ])
    for (const result of [pulled, kept, listed]) expect(result).toMatchObject(exited(0, /may be stale/))
    expect(JSON.parse(listed.stdout)).toMatchObject([{ size: 3, stale: true }])
    expect(filesIn(rescued)).toEqual({ ...OLD, theirs: 'their edit' })
    expect(filesIn(folder)).toEqual({ ...NEW, theirs: 'their edit' })
  })

  test('a file that is deleted here does not come back in its older version', async () => {
    rmSync(`${other}/changed`)
    expect(await volume('pull', 'work', other, '--allow-stale')).toMatchObject({ status: 0 })
    expect(filesIn(other)).not.toHaveProperty('changed')
    writeFiles(other, { changed: NEW.changed })
  })

  test('kv get hands a script no stale value that it has not asked for', async () => {
    const get = (...flags) => client.run('kv', 'get', 'key', ...flags)
    const [bare, json, allowed, listed] = await Promise.all([
      get(),
      get('--json'),
      get('--allow-stale'),
      client.run('kv', 'ls'),
    ])
    expect(bare).toMatchObject({ ...exited(4, /--allow-stale/), stdout: '' })
    expect([json.status, JSON.parse(json.stdout)]).toMatchObject([4, { stale: true }])
    expect(allowed).toMatchObject({ ...exited(0, /may be stale/), stdout: 'old' })
    expect(listed).toMatchObject(exited(4, /--allow-stale/))
  })

  test('once the others are forgotten, a pull keeps what the volume has lost, and a push sends it', async () => {
    await expect.poll(async () => (await c.status()).members).toBe(1)
    await c.text('forget', '--lost')
    await expect.poll(async () => (await volume('ls', 'work')).status, { interval: 500 }).toBe(0)
    const expected = { ...NEW, theirs: 'their edit' }
    // This folder got the lost state by a pull, and meets the rollback only now.
    for (const flags of [['--delete'], ['--delete', '--force']]) {
      expect(await volume('pull', 'work', other, ...flags)).toMatchObject(exited(3, /lost the version of "changed"/))
      expect(filesIn(other)).toEqual(expected)
    }

    const pushed = await client.json('volume', 'push', folder, 'work', '--delete')
    expect(pushed).toMatchObject({ files: 2, deleted: 1, conflicts: [] })
    for (const copy of [workspace.path('fresh'), other]) {
      await client.text('volume', 'pull', 'work', copy, '--delete')
      expect(filesIn(copy)).toEqual(expected)
    }
  })
})

test('with one of two hosts asleep, --min-copies 1 lets a volume be written, and nothing is freed', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [awake, asleep] = await workspace.startRing(2)
  const folder = writeFiles(workspace.path('folder'), { small: 'one' })
  await awake.text('volume', 'create', 'work')
  await awake.text('volume', 'push', folder, 'work')
  const [{ id: snapshot }] = await awake.json('volume', 'log', 'work')
  await asleep.process.kill()

  const files = { small: 'two', large: 'x'.repeat(10_000) }
  expect(await awake.run('volume', 'push', writeFiles(folder, files), 'work')).toMatchObject(
    exited(4, /add --min-copies 1/),
  )
  const withOne = (...args) => awake.json('volume', ...args, '--min-copies', '1')
  expect(await withOne('push', folder, 'work')).toMatchObject({ conflicts: [], failed: [] })
  const copy = workspace.path('copy')
  expect(await awake.run('volume', 'pull', 'work', copy, '--min-copies', '1')).toMatchObject(exited(0, /may be stale/))
  expect(filesIn(copy)).toEqual(files)
  expect(await withOne('restore', 'work', snapshot)).toEqual({ changed: 2, stale: true })
  for (const command of ['prune', 'rm']) {
    const { status, stderr } = await awake.run('volume', command, 'work', '--yes')
    expect([status, stderr]).toEqual([4, expect.not.stringContaining('--')])
    expect(await awake.run('volume', command, 'work', '--yes', '--min-copies', '1')).toMatchObject({ status: 4 })
  }
  await withOne('create', 'second')
})

test('a stale pull does not fetch the version from before a deletion, once someone has written the file again', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [a, b, c] = await workspace.startRing(3)
  const [folder, other] = [workspace.path('folder'), workspace.path('other')]
  const client = await workspace.startNode('--join', await c.text('invite', '--role', 'writer'))
  await client.text('volume', 'create', 'work', '--min-copies', '3')
  await client.text('volume', 'push', writeFiles(folder, { file: 'old', same: '' }), 'work', '--min-copies', '3')
  await c.process.kill('SIGTERM')
  rmSync(`${folder}/file`)
  await client.text('volume', 'push', folder, 'work', '--delete')
  await client.text('volume', 'push', writeFiles(other, { file: 'again' }), 'work')
  await client.text('volume', 'push', folder, 'work', '--delete')
  await Promise.all([a.process.kill(), b.process.kill(), client.process.kill('SIGTERM')])
  await c.start()
  await client.start()

  await client.text('volume', 'pull', 'work', folder, '--allow-stale')
  expect(filesIn(folder)).toEqual({ same: '' })
  await a.start()
  await expect.poll(async () => (await client.run('volume', 'pull', 'work', folder)).status).toBe(0)
  expect(filesIn(folder)).toEqual({ file: 'again', same: '' })
})

test('a file that is deleted while the hosts with its last version are away stays deleted when they return', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [a, b, c] = await workspace.startRing(3)
  const folder = workspace.path('folder')
  const client = await workspace.startNode('--join', await c.text('invite', '--role', 'writer'))
  const volume = (...args) => client.json('volume', ...args)
  await volume('create', 'work', '--min-copies', '3')
  await volume('push', writeFiles(folder, { file: 'old', same: '' }), 'work', '--min-copies', '3')
  await c.process.kill('SIGTERM')
  await volume('push', writeFiles(folder, { file: 'newer' }), 'work')
  await Promise.all([a.process.kill(), b.process.kill(), client.process.kill('SIGTERM')])
  await c.start()
  await client.start()
  rmSync(`${folder}/file`)
  expect(await volume('push', folder, 'work', '--delete', '--min-copies', '1')).toMatchObject({ deleted: 1 })

  await Promise.all([a.start(), b.start()])
  await expect.poll(async () => (await client.run('volume', 'ls', 'work')).stdout).toContain('file')
  await volume('pull', 'work', folder)
  expect(filesIn(folder)).toEqual({ same: '' })
  expect(await volume('push', folder, 'work', '--delete')).toMatchObject({ deleted: 1 })
})
