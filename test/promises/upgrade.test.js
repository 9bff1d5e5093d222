// test/fixtures/ring-1 is a ring of the first release. Its host "a" was stopped first, and was written off by the others,
// who went on taking writes. Here each host is started with this version in turn.
import { createHash } from 'node:crypto'
import { cpSync, lstatSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { buffer, text } from 'node:stream/consumers'
import { privateKeyFromProtobuf } from '@libp2p/crypto/keys'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { parseInvite } from '../../src/access/invite.ts'
import { LARGE, ROWS } from '../fixtures/content.js'
import { HOSTS, s3Of, writePushedFolder } from '../fixtures/ring-content.js'
import { app, node } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'

const FIXTURE = join(import.meta.dirname, '../fixtures/ring-1')
const known = JSON.parse(readFileSync(join(FIXTURE, 'known.json'), 'utf8'))
const OLDER = /runs an older Ringstore \(protocol 1, and this node speaks 2\)/

const workspace = new Workspace()
const folders = Object.fromEntries(['a', 'b', 'c', 'laptop'].map((name) => [name, workspace.folder()]))
const { a, b, c, laptop } = folders
beforeAll(() => {
  for (const [name, { dataDir }] of Object.entries(folders)) cpSync(join(FIXTURE, name), dataDir, { recursive: true })
})
afterAll(() => workspace.close())

/** All that a new node can see of a host that still runs the first release: its key, its address and its protocol. */
async function notYetUpgraded(name) {
  const privateKey = privateKeyFromProtobuf(readFileSync(join(FIXTURE, name, 'identity.key')))
  const host = await app({}, { privateKey, addresses: { listen: [HOSTS[name]] }, start: false })
  const ring = Buffer.from(parseInvite(known.invites.member).ring).toString('hex').slice(0, 16)
  await host.handle(`/ringstore/chord/1/${ring}`, () => {})
  await host.start()
  return host
}

const valueOf = async (records, key) => (await records.get(key, { codec: 'text' }))?.value

test('a ring of the first release is upgraded host after host, and calls nothing absent on the way', async () => {
  const old = { b: await notYetUpgraded('b'), c: await notYetUpgraded('c') }
  await a.start()
  await a.process.printed('stderr', OLDER)
  expect(await a.text('cat', known.file)).toBe(LARGE.toString().trim())
  expect(await a.run('kv', 'get', 'late')).toMatchObject({ status: 4, stderr: expect.stringMatching(OLDER) })
  expect(await a.run('cat', known.lateFile)).toMatchObject({ status: 4 })
  for (const command of ['members', 'doctor']) expect((await a.run(command)).stdout).toMatch(/Finish the upgrade/)
  await a.text('kv', 'put', 'meanwhile', 'on the first host alone', '--min-copies', '1')

  await old.b.stop()
  await b.start('--repair-delay', '5m')
  await expect.poll(async () => (await a.run('cat', known.lateFile)).stdout).toBe('a late file')
  await b.text('kv', 'put', 'without c', 'on two hosts')
  const lagging = async () =>
    JSON.parse((await b.run('members', '--json')).stdout).members.filter(({ lacks }) => lacks.length > 0)
  await expect.poll(lagging).toMatchObject([{ peerId: known.peerIds.c, lacks: ['protocol-2'], otherProtocol: 1 }])

  await old.c.stop()
  await c.start('--repair-delay', '5m')
  await expect.poll(async () => JSON.parse((await c.run('members', '--json')).stdout).health.state).toBe('safe')
  expect(await lagging()).toEqual([])
  // The first release refuses any format but 1.
  for (const { dataDir } of [a, b, c]) expect(readFileSync(join(dataDir, 'ringstore.version'), 'utf8').trim()).toBe('2')
})

test('its files, records, tables, spaces and volumes open whole, with the old invite and recovery secret', async () => {
  const owner = await node({ invite: known.invites.writer, secret: known.secret, listen: [] })
  expect((await buffer(owner.files.cat(known.file))).equals(LARGE)).toBe(true)
  expect(await text(owner.files.cat(known.lateFile))).toBe('a late file')
  expect(await owner.pins.list()).toContainEqual(expect.objectContaining({ name: 'large', state: 'kept' }))

  const { versions } = await owner.records.get('colour', { codec: 'text' })
  expect(versions.map(({ value }) => value).sort()).toEqual(['blue', 'red'])
  const keys = ['late', 'changed', 'deleted', 'meanwhile', 'without c']
  const values = await Promise.all(keys.map((key) => valueOf(owner.records, key)))
  expect(values).toEqual([
    'while the first host was away',
    'after',
    undefined,
    'on the first host alone',
    'on two hosts',
  ])

  const table = await owner.tables.open('scores', { codec: 'json' })
  await table.put('z', 'new')
  const rows = (await Array.fromAsync(table.range())).map(({ key, value }) => [key, value])
  expect(rows).toEqual([...ROWS.slice(1), ['z', 'new']])

  expect(await valueOf((await owner.spaces.open('diary')).records, 'today')).toBe('private words')
  expect((await owner.volumes.list()).map(({ name }) => name)).toEqual(['home', 'work'])
  const volume = await owner.volumes.open('work')
  await volume.writeFile('after.txt', 'written by this version')
  const [present] = await Array.fromAsync(await volume.log())
  await volume.restore(known.snapshot)
  expect(await volume.readFile('plan.txt', 'utf8')).toBe('first draft')
  await volume.restore(present.id)
  expect(await volume.readFile('plan.txt', 'utf8')).toBe('second draft')
})

test('its tokens, invites and S3 keys give what they gave, and no more', async () => {
  const { invites, tokens } = known
  const guest = await node({ invite: invites.guest, listen: [] })
  const diary = await guest.spaces.open(tokens.diary)
  expect(await text(diary.files.cat(known.privateFile))).toBe('a private file')
  await expect(diary.records.put('today', 'graffiti')).rejects.toMatchObject({ name: 'NotAuthorizedError' })
  await expect(node({ invite: invites.revoked, listen: [] })).rejects.toThrow(/revoked/)

  const joiner = await node({ invite: invites.member, dataDir: workspace.path('joiner') })
  await (await joiner.spaces.open(tokens.diaryWrite)).records.put('tomorrow', 'more words')
  await (await joiner.volumes.open(tokens.workWrite)).writeFile('shared.txt', 'by token')
  expect(await valueOf(diary.records, 'tomorrow')).toBe('more words')
  expect(await (await guest.volumes.open(tokens.work)).readFile('shared.txt', 'utf8')).toBe('by token')
  await expect.poll(async () => (await joiner.status()).phase).toBe('settled')
  await joiner.leave()

  const s3 = s3Of({ ...known.s3, endpoint: (await b.status()).s3 })
  const { Body, Metadata } = await s3.getObject({ Bucket: 'work', Key: 'object.txt' })
  expect([await Body.transformToString(), Metadata]).toEqual(['through S3', { by: 'me' }])
})

test('a folder that it pushed still knows which side has changed each file', async () => {
  // A folder's state is filed under its path and its inode, which no fixture can keep. This is the first release's rule.
  const pushed = writePushedFolder(workspace.path('pushed'))
  const { ino, birthtimeNs, dev } = lstatSync(pushed, { bigint: true })
  const identity = `${known.home.id} ${known.home.createdAtMs} ${ino} ${birthtimeNs || dev} ${pushed}`
  const states = join(laptop.dataDir, 'folders')
  const name = `${createHash('sha256').update(identity).digest('hex').slice(0, 32)}.jsonl`
  renameSync(join(states, readdirSync(states)[0]), join(states, name))

  await laptop.start()
  rmSync(join(pushed, 'removed.txt'))
  writeFileSync(join(pushed, 'mine.txt'), 'edited here')
  const push = await laptop.json('volume', 'push', pushed, 'home', '--delete')
  expect(push).toMatchObject({ deleted: 1, conflicts: [], failed: [] })
  expect(await laptop.json('volume', 'pull', 'home', pushed)).toMatchObject({ files: 1, conflicts: [] })
  expect(readdirSync(pushed).map((file) => readFileSync(join(pushed, file), 'utf8'))).toEqual([
    'edited elsewhere',
    'kept.txt as pushed',
    'edited here',
  ])
})

test('one claim gives it an admin, who can then revoke its old tokens and expel its old hosts', async () => {
  const { invites, tokens, peerIds, secret } = known
  const admin = await node({ invite: await a.text('invite'), dataDir: workspace.path('admin'), secret })
  await expect.poll(() => admin.status()).toMatchObject({ phase: 'settled', unclaimed: true })
  await expect(admin.expel(peerIds.c)).rejects.toThrow('"admin claim"')
  expect((await admin.admins.claim()).map(({ peerId }) => peerId)).toEqual(
    expect.arrayContaining(Object.values(peerIds)),
  )
  expect(await admin.status()).toMatchObject({ unclaimed: false })

  const holder = await node({ invite: invites.writer, listen: [] })
  const held = await holder.spaces.open(tokens.diaryWrite)
  await held.records.put('claimed', 'an old token still writes')
  await expect((await holder.volumes.open(tokens.workWrite)).prune()).rejects.toThrow('Only the owner')
  const diary = await admin.spaces.open('diary')
  const fresh = await holder.spaces.open(diary.share())
  expect(await diary.unshare(tokens.diary)).toMatchObject({ name: 'first release', unfinished: undefined })
  await expect(held.records.put('claimed', 'too late')).rejects.toThrow('revoked')
  await diary.records.put('secret', 'under a new key')
  const values = await Promise.all(['today', 'claimed', 'secret'].map((key) => valueOf(fresh.records, key)))
  expect(values).toEqual(['private words', 'an old token still writes', 'under a new key'])
  expect(await text(fresh.files.cat(known.privateFile))).toBe('a private file')

  await admin.expel(peerIds.c)
  await expect.poll(async () => (await c.run('kv', 'put', 'key', 'value')).stderr).toMatch('expelled')
  await expect.poll(async () => (await admin.survey()).health.state).toBe('safe')
  expect(await (await admin.volumes.open('work')).readFile('plan.txt', 'utf8')).toBe('second draft')
})

test("once one device has forgotten the recovery secret, the user's others erase it by themselves", async () => {
  const keepers = async () => (await laptop.json('devices')).devices.filter(({ keepsSecret }) => keepsSecret)
  await expect.poll(keepers).toHaveLength(2)
  await b.text('secret')
  await b.text('secret', '--forget')
  await expect.poll(() => laptop.run('secret'), { interval: 1000 }).toMatchObject({ status: 3 })
  expect(await keepers()).toEqual([])
})
