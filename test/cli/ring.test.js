import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterEach, beforeEach, expect, test } from 'vitest'
import { LOOPBACK, Workspace } from '../support/processes.js'
import { snapshot, writeAwkwardTree } from '../support/trees.js'

let workspace
beforeEach(() => {
  workspace = new Workspace()
})
afterEach(() => workspace.close())

test('two of five killed right after add lose nothing, and forgetting them brings the copies back', async () => {
  const [publisher, other, reader] = await workspace.startRing(5)
  const source = writeAwkwardTree(workspace.path('source'))
  const killed = [(await publisher.json('status')).peerId, (await other.json('status')).peerId]
  const cid = await publisher.text('add', source)
  await Promise.all([publisher.process.kill(), other.process.kill()])

  const copy = workspace.path('copy')
  await reader.text('get', cid, '-o', copy)
  expect(snapshot(copy)).toEqual(snapshot(source))

  await expect.poll(async () => new Set((await reader.json('status')).lost)).toEqual(new Set(killed))
  expect(await reader.text('forget', killed[0])).toBe(killed[0])
  expect(await reader.json('forget', '--lost')).toEqual({ forgotten: [killed[1]] })
  await expect.poll(() => reader.json('check', cid)).toMatchObject({ missing: 0, minCopies: 3 })
})

test('after kill -9 a node restarts with no flags, as it was, even while its peer is down', async () => {
  const [first, second] = await workspace.startRing(2, '--repair-delay', '1h')
  expect(first.process.stdout).toMatch(/^ready: founded/)
  expect(second.process.stdout).toMatch(/^ready: joined/)
  const cid = (await second.feed('kept', 'add', '-')).stdout.trim()
  const { peerId, addresses, http } = await second.json('status')
  await Promise.all([first.process.kill(), second.process.kill()])
  expect(await second.run('status')).toMatchObject({ status: 1, stderr: expect.stringMatching(/No node is running/) })

  await second.start()
  expect(second.process.stdout).toMatch(/^ready: resumed/)
  expect(await second.json('status')).toMatchObject({ peerId, addresses, http })
  expect(await second.text('cat', cid)).toBe('kept')

  await first.start()
  await expect.poll(() => second.json('status')).toMatchObject({ members: 2, lost: [] })
})

test('a node that leaves hands its data over and exits by itself', async () => {
  const founder = await workspace.startNode('--replicas', '1')
  const source = writeAwkwardTree(workspace.path('source'))
  const cid = await founder.text('add', source)
  const invite = await founder.text('invite', '--expires', '1h')
  const heir = await workspace.startNode('--join', ` "${invite.slice(0, 40)}\n${invite.slice(40)}"\n`)

  expect(await founder.run('leave')).toMatchObject({ status: 0, stdout: '' })
  expect(await founder.process.exited).toMatchObject({ status: 0 })
  const copy = workspace.path('copy')
  await heir.text('get', cid, '-o', copy)
  expect(snapshot(copy)).toEqual(snapshot(source))
})

test('a joiner that reaches nobody says so, stops on Ctrl-C, and joins once the ring is back', async () => {
  const founder = await workspace.startNode()
  const invite = await founder.text('invite')
  expect(await founder.process.kill('SIGTERM')).toMatchObject({ status: 0 })

  const joiner = workspace.folder()
  const interrupted = joiner.spawn('start', ...LOOPBACK, '--join', invite)
  await interrupted.printed('stderr', /trying/i)
  await expect.poll(() => joiner.run('status')).toMatchObject({ status: 4, stderr: expect.stringMatching(/not ready/) })
  expect(await interrupted.kill('SIGINT')).toMatchObject({ status: 0, stdout: '' })

  expect(JSON.parse(readFileSync(join(joiner.dataDir, 'flags.json'), 'utf8')).flags.listen).toEqual([LOOPBACK[1]])
  const patient = joiner.spawn('start')
  await patient.printed('stderr', /trying/i)
  await founder.start()
  await patient.printed('stdout', /^ready: joined/)
  expect((await joiner.json('status')).ring).toBe((await founder.json('status')).ring)
})

test('a writer stores through the ring, cannot invite, and finds it unavailable once it is down', async () => {
  const member = await workspace.startNode()
  const writer = await workspace.startNode('--join', await member.text('invite', '--role', 'writer'))
  const cid = (await writer.feed('from a writer', 'add', '-')).stdout.trim()
  expect(await member.text('cat', cid)).toBe('from a writer')
  expect(await writer.run('invite')).toMatchObject({ status: 1, stdout: '', stderr: expect.stringMatching(/member/) })

  await member.process.kill()
  expect(await writer.run('cat', cid)).toMatchObject({ status: 4, stdout: '' })
  expect(await writer.feed('more', 'add', '-')).toMatchObject({ status: 4, stdout: '' })
})

test('new flags override the remembered ones, and a damaged record of them is reported', async () => {
  const node = await workspace.startNode('--repair-delay', '90s')
  const path = join(node.dataDir, 'flags.json')
  await node.process.kill('SIGINT')
  await node.start('--announce', '/ip4/127.0.0.2/tcp/4001')
  expect((await node.json('status')).addresses).toEqual([expect.stringContaining('/ip4/127.0.0.2/tcp/4001')])
  expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject({
    flags: { listen: [LOOPBACK[1]], repairDelay: ['90s'] },
  })

  await node.process.kill('SIGINT')
  writeFileSync(path, '{ "flags": { "listen": 1 } }')
  expect(await node.run('start', ...LOOPBACK)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/flags\.json is damaged/),
  })
})
