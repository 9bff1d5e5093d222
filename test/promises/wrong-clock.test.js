// Real processes whose wall clocks are wrong, through libfaketime. Their monotonic clocks are left alone.
import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { GetObjectCommand } from '@aws-sdk/client-s3'
import { getSignedUrl } from '@aws-sdk/s3-request-presigner'
import { expect, onTestFinished, test, vi } from 'vitest'
import { DAY_MS, MINUTE_MS } from '../../src/limits.ts'
import { sdkFor } from '../gateways/support/clients.js'
import { clientOf, folder, node, sessionOf, testnet, text, withSecret } from '../support/nodes.js'
import { COMPILE_CACHE, LOOPBACK, Workspace } from '../support/processes.js'

const YEAR_MS = 365 * DAY_MS
const KEEP_MS = 6000
const LIBFAKETIME = execFileSync('faketime', ['-f', '+0', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim()

/** A data folder on a machine whose clock is off by so much. `setClock` also reaches a node that is running. */
function machine(offsetMs) {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [file, source] = [workspace.path('clock'), workspace.path('source')]
  const setClock = (ms) => {
    writeFileSync(`${file}.new`, `${ms < 0 ? '' : '+'}${Math.round(ms / 1000)}\n`)
    renameSync(`${file}.new`, file)
  }
  setClock(offsetMs)
  const env = {
    ...process.env,
    NODE_COMPILE_CACHE: COMPILE_CACHE,
    LD_PRELOAD: LIBFAKETIME,
    FAKETIME_TIMESTAMP_FILE: file,
    FAKETIME_CACHE_DURATION: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    NO_FAKE_STAT: '1',
  }
  const cli = workspace.folder(undefined, { env })
  return Object.assign(cli, {
    setClock,
    async restart(ms, ...flags) {
      await cli.process.kill('SIGTERM')
      setClock(ms)
      await cli.start(...flags)
    },
    push(content) {
      mkdirSync(source, { recursive: true })
      writeFileSync(join(source, 'pushed'), content)
      return cli.text('volume', 'push', source, 'files')
    },
    async add(...flags) {
      const path = workspace.path('file')
      writeFileSync(path, randomBytes(5000))
      return (await cli.json('add', path, ...flags)).cid
    },
  })
}

/** Within minutes of so long from now, by the right clock. */
const about = (ms) => expect.closeTo(Date.now() + ms, -6)
const said = (cli, pattern) => cli.process.printed('stderr', pattern)

test('a node that is a year ahead and lists a volume frees its snapshots on time, and dates nothing ahead', async () => {
  const [host] = (await testnet(3)).nodes
  const ahead = await machine(YEAR_MS).start(...LOOPBACK, '--join', await host.invite({ role: 'writer' }))
  await said(ahead, /clock is 365 days ahead of the ring's time/)
  const writer = await withSecret(await clientOf(host))
  const written = await writer.volumes.create('files', { keepMs: KEEP_MS })
  await ahead.text('recover', await writer.spaces.secret())
  const reader = await host.volumes.open(written.share({ write: true }))
  const snapshots = () => Array.fromAsync(reader.log())

  await written.writeFile('a', 'first')
  const replacedAt = performance.now()
  await written.writeFile('a', 'second')
  const [, first] = await snapshots()
  await writer.stop()
  await ahead.text('volume', 'ls', 'files')
  await expect.poll(snapshots).not.toContainEqual(expect.objectContaining({ id: first.id }))
  expect(performance.now() - replacedAt).toBeGreaterThan(KEEP_MS)

  await ahead.push('b')
  await reader.writeFile('c', 'c')
  for (const snapshot of await snapshots()) expect(snapshot).toMatchObject({ atMs: about(0) })
  expect(await ahead.json('devices')).toMatchObject({ devices: [{ addedAtMs: about(0) }] })
})

test('a ring of one that wakes a year ahead frees nothing early, and recovers when its clock is put right', async () => {
  const lone = await machine(0).start(...LOOPBACK)
  const snapshots = async () => (await lone.json('volume', 'log', 'files')).map(({ id }) => id)
  await lone.text('kv', 'put', 'brief', 'value', '--ttl', '1h')
  const [leased, removed] = [await lone.add('--ttl', '1h'), await lone.add()]
  await lone.text('volume', 'create', 'files', '--keep', `${KEEP_MS}ms`)
  await lone.push('1')
  const [first] = await snapshots()
  const replacedAt = performance.now()
  await lone.push('22')

  await lone.restart(YEAR_MS)
  await said(lone, /clock has gone 365 days forward/)
  await lone.text('volume', 'ls', 'files')
  await expect.poll(snapshots).not.toContain(first)
  expect(performance.now() - replacedAt).toBeGreaterThan(KEEP_MS)
  await lone.text('gc')

  // All of this is dated a year ahead: a snapshot, a record and a removal.
  await lone.push('333')
  const [datedAhead] = await snapshots()
  await lone.text('kv', 'put', 'key', 'ahead')
  await lone.text('rm', removed)

  await lone.restart(0, '--trash', '1s')
  await said(lone, /clock has gone 365 days back/)
  expect(await lone.text('kv', 'get', 'brief')).toBe('value')
  await lone.text('kv', 'put', 'key', 'right')
  expect(await lone.text('kv', 'get', 'key')).toBe('right')
  await lone.push('4444')
  expect((await lone.json('volume', 'log', 'files'))[0]).toMatchObject({ atMs: about(0) })
  await expect.poll(async () => (await lone.run('cat', removed)).status).toBe(3)
  await expect.poll(snapshots).not.toContain(datedAhead)
  expect((await lone.run('cat', leased)).bytes).toHaveLength(5000)
})

test('a lifetime that is given on a machine which thinks it is 1970 lasts as long as was asked', async () => {
  const { nodes } = await testnet(3)
  const [host] = nodes
  await host.records.put('key', 'old')
  const behind = await machine(MINUTE_MS - Date.now()).start(
    ...LOOPBACK,
    '--join',
    await host.invite({ role: 'writer' }),
  )
  await behind.text('kv', 'put', 'key', 'new', '--ttl', '1h')
  const cid = await behind.add('--ttl', '365d')
  await said(behind, /clock is \d+ years behind the ring's time/)

  const { value, versions } = await host.records.get('key')
  expect([text(value), versions]).toMatchObject(['new', [{ expiresAtMs: about(60 * MINUTE_MS) }]])
  expect(await host.pins.list()).toMatchObject([{ state: 'kept', endsAtMs: about(YEAR_MS) }])
  for (const each of nodes) expect(await each.gc()).toMatchObject({ blocks: 0 })
  expect(await host.blocks.has(cid)).toBe(true)
  expect(await behind.text('ls')).toMatch(/expires in (36[45] ?d|1 ?y)/)
})

test('a host that is ahead keeps its copies of what has a lifetime, honours invites, and is named', async () => {
  const { nodes } = await testnet(2)
  const [host] = nodes
  const ahead = await machine(YEAR_MS).start(...LOOPBACK, '--join', await host.invite(), '--trash', '200ms')
  await expect
    .poll(() => ahead.status())
    .toMatchObject({ phase: 'settled', clockOffsetMs: expect.closeTo(YEAR_MS, -6) })
  expect((await ahead.run('doctor')).stdout).toMatch(/clock/)
  expect((await ahead.run('members')).stdout).toMatch(/clock/)

  const client = await clientOf(host)
  await client.records.put('key', 'value', { ttlMs: DAY_MS, w: 3 })
  const cid = await client.files.add('a file', { ttlMs: DAY_MS, w: 3 })
  expect(await ahead.json('gc')).toMatchObject({ blocks: 0 })
  await ahead.text('invite', '--name', 'made ahead')
  await expect
    .poll(() => host.invites.list())
    .toContainEqual(expect.objectContaining({ name: 'made ahead', expiresAtMs: about(DAY_MS) }))
  const guest = await host.invite({ role: 'writer', expiresInMs: DAY_MS })
  await (await node({ invite: guest, listen: [] })).records.put('invited', 'yes', { w: 3 })

  // With the others gone, what it answers is from its own disk.
  await Promise.all(nodes.map((each) => each.stop()))
  expect(await ahead.text('kv', 'get', 'key', '--allow-stale')).toBe('value')
  expect(await ahead.text('cat', String(cid))).toBe('a file')
})

test('a host that joins a ring of one with a wrong clock takes its time, through jumps and restarts', async () => {
  const [founder] = (await testnet(1)).nodes
  await founder.records.put('key', 'value', { ttlMs: DAY_MS })
  const joiner = await machine(-YEAR_MS).start(...LOOPBACK, '--join', await founder.invite())
  const writesOnTime = async (offsetMs) => {
    await expect.poll(() => joiner.status()).toMatchObject({ clockOffsetMs: expect.closeTo(offsetMs, -6) })
    await joiner.text('kv', 'put', 'probe', 'x', '--ttl', '1h')
    expect((await founder.records.get('probe')).versions).toMatchObject([{ writtenAtMs: about(0) }])
    expect(await joiner.text('kv', 'get', 'key')).toBe('value')
  }
  await writesOnTime(-YEAR_MS)
  const { peerId } = await joiner.status()
  expect(sessionOf(founder).memberOf(peerId)).toMatchObject({ number: about(0) })
  joiner.setClock(YEAR_MS)
  await writesOnTime(YEAR_MS)
  await joiner.restart(2 * YEAR_MS)
  await writesOnTime(2 * YEAR_MS)
  joiner.setClock(0)
  await writesOnTime(0)
  await said(joiner, /agrees with the ring's again/)
  expect(await founder.status()).toMatchObject({ clockOffsetMs: 0 })
})

test('a founder whose record was numbered a year ahead is outvoted, and can rejoin after a wipe', async () => {
  const founder = await machine(YEAR_MS).start(...LOOPBACK)
  await founder.text('kv', 'put', 'early', 'dated ahead')
  const invite = await founder.text('invite')
  const hosts = [await node({ invite, dataDir: folder() }), await node({ invite, dataDir: folder() })]
  await said(founder, /clock is 365 days ahead/)
  for (const host of hosts) await expect.poll(() => host.status()).toMatchObject({ phase: 'settled', clockOffsetMs: 0 })

  const { peerId } = await founder.status()
  const recordOf = () => sessionOf(hosts[0]).memberOf(peerId)
  const { number } = recordOf()
  expect(number).toEqual(about(YEAR_MS))
  await founder.process.kill()
  expect(text((await hosts[0].records.get('early')).value)).toBe('dated ahead')
  rmSync(join(founder.dataDir, 'store'), { recursive: true })
  await founder.restart(0, '--join', await hosts[0].invite())
  await expect.poll(() => recordOf().number > number && recordOf().phase).toBe('settled')
  expect(await hosts[0].records.put('key', 'value', { w: 3 })).toMatchObject({ copies: 3 })
})

test('holders refuse a write that is dated far from their time, and the old value stays', async () => {
  const [host] = (await testnet(3)).nodes
  await host.records.put('key', 'old')
  const client = await clientOf(host)
  for (const [offsetMs, words] of [
    [-DAY_MS, /clock is 24 hours behind/],
    [YEAR_MS, /clock is 365 days ahead/],
  ]) {
    // As if it had not heard what time the ring has.
    const wrong = vi.spyOn(sessionOf(client).clock, 'wallMs').mockImplementation(() => Date.now() + offsetMs)
    await expect(client.records.put('key', 'new', { ttlMs: DAY_MS })).rejects.toThrow(words)
    wrong.mockRestore()
    expect(text((await host.records.get('key', { r: 3 })).value)).toBe('old')
  }
  await client.records.put('key', 'new', { ttlMs: DAY_MS })
  expect((await host.records.get('key')).versions).toMatchObject([{ writtenAtMs: about(0) }])
})

test("an S3 gateway whose clock is behind goes by the ring's time, and still serves its own machine", async () => {
  const [host] = (await testnet(1)).nodes
  const invite = await host.invite({ role: 'writer' })
  const behind = await machine(-DAY_MS).start(...LOOPBACK, '--s3', '127.0.0.1:0', '--join', invite)
  await said(behind, /behind the ring's time/)
  const access = await behind.json('s3', 'credentials')
  const signingAt = (systemClockOffset) => sdkFor(access, { systemClockOffset, maxAttempts: 1 })
  const object = { Bucket: 'dates', Key: 'a' }
  await signingAt(0).createBucket({ Bucket: 'dates' })
  await signingAt(-DAY_MS).putObject({ ...object, Body: 'text' })
  await expect(signingAt(-DAY_MS / 2).listBuckets({})).rejects.toMatchObject({ name: 'RequestTimeTooSkewed' })

  async function fetchSigned(agoMs) {
    const options = { expiresIn: 3600, signingDate: new Date(Date.now() - agoMs) }
    return (await fetch(await getSignedUrl(signingAt(0), new GetObjectCommand(object), options))).text()
  }
  expect(await fetchSigned(0)).toBe('text')
  expect(await fetchSigned(DAY_MS)).toContain('Request has expired')
})
