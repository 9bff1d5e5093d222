import { randomBytes } from 'node:crypto'
import { cpSync } from 'node:fs'
import { expect, onTestFinished, test, vi } from 'vitest'
import { epochNamedBy } from '../../src/access/space-cipher.ts'
import { GARBAGE_GRACE_MS } from '../../src/local/limits.ts'
import { LocalSpaces } from '../../src/local/local-spaces.ts'
import { ReplicaDHash } from '../../src/local/replica-dhash.ts'
import { isRecordKey, openRecord } from '../../src/records/kind.ts'
import { clientOf, folder, node, ownSpacesOf, sessionOf, testnet, text } from '../support/nodes.js'

const LOCAL = { local: true }
const TEXT = { codec: 'text' }
const ON_THIS_DEVICE = { copies: 0, degraded: true, local: true }

async function ringWithLaptop(hosts = 1, options) {
  const ring = await testnet(hosts, options)
  const laptop = await ring.client()
  return { ring, owner: ring.nodes[0], laptop }
}

/** A client with a data folder, whose options start it again. */
async function onDisk(member, more) {
  const options = { dataDir: folder(), invite: await member.invite({ role: 'writer' }), listen: [], ...more }
  return { options, laptop: await node(options) }
}

const rowsOf = async (table) =>
  Object.fromEntries((await Array.fromAsync(table.range())).map(({ key, values }) => [key, values.toSorted()]))

test('with no ring, a restarted node opens, reads and writes, and merges when the ring is back', async () => {
  const ring = await testnet(1)
  let [owner] = ring.nodes
  let { options, laptop } = await onDisk(owner)
  const shared = await owner.spaces.create('shared')
  const token = shared.share({ write: true })
  await shared.records.put('title', 'first')
  await (await shared.tables.open('todo', TEXT)).put('milk', 'buy')
  await laptop.spaces.open(token, LOCAL)
  const film = randomBytes(700_000)
  await (await laptop.volumes.create('Notes', LOCAL)).writeFile('film', film)
  await ring.kill(owner)
  await laptop.stop()

  laptop = await node(options)
  const [space, notes] = [await laptop.spaces.open(token, LOCAL), await laptop.volumes.open(' notes ', LOCAL)]
  expect(await space.records.get('title', TEXT)).toMatchObject({ value: 'first', stale: true })
  expect(await space.records.put('title', 'offline')).toMatchObject(ON_THIS_DEVICE)
  const todo = await space.tables.open('todo', TEXT)
  expect(await todo.put('eggs', 'buy')).toEqual(ON_THIS_DEVICE)
  await todo.delete('milk')
  expect(await notes.rename('film', 'moved')).toEqual(ON_THIS_DEVICE)
  expect(await notes.checkpoint()).toMatchObject({ stale: true })
  expect(await space.local.status()).toEqual({ online: false, unsent: true, inStep: false })
  await expect(laptop.spaces.create('new', LOCAL)).rejects.toThrow(/no replica of that space yet/)
  await laptop.stop()

  owner = await ring.restart(owner)
  const inRing = await owner.spaces.open('shared')
  await inRing.records.put('title', 'meanwhile')
  await (await inRing.tables.open('todo', TEXT)).put('eggs', 'bought')
  // The application opens nothing this time.
  laptop = await node(options)
  await expect.poll(async () => rowsOf(await inRing.tables.open('todo', TEXT))).toEqual({ eggs: ['bought', 'buy'] })
  const titles = async () => (await inRing.records.get('title', TEXT)).versions.map(({ value }) => value).sort()
  await expect.poll(titles).toEqual(['meanwhile', 'offline'])
  await (await laptop.volumes.open('notes', LOCAL)).synced()
  const sent = await laptop.volumes.open('notes')
  expect(await sent.readdir()).toEqual(['moved'])
  expect(film.equals(await sent.readFile('moved'))).toBe(true)
})

test("watches hear of local writes and of the ring's, and staying in step lists nothing", async () => {
  const { ring, owner, laptop } = await ringWithLaptop(3)
  const [theirs, theirVolume] = [await owner.spaces.create('chat'), await owner.volumes.create('files')]
  const space = await laptop.spaces.open(theirs.share({ write: true }), LOCAL)
  const volume = await laptop.volumes.open(theirVolume.share({ write: true }), LOCAL)
  const table = await space.tables.open('rows', TEXT)
  const [records, rows] = [space.records.watch('key', TEXT), table.watch()]
  expect((await records.next()).value).toBeUndefined()
  await rows.next()
  const ready = Promise.withResolvers()
  const events = volume.watch('', { onReady: ready.resolve })
  const first = events.next()
  await ready.promise
  const scans = vi.spyOn(sessionOf(laptop).dhash, 'scan')

  for (const [who, writer, files] of [
    ['here', space, volume],
    ['there', theirs, theirVolume],
  ]) {
    await writer.records.put('key', who)
    expect((await records.next()).value.versions.map(({ value }) => value)).toContain(who)
    await (await writer.tables.open('rows', TEXT)).put(who, 'x')
    expect(await (await rows.next()).value.get(who)).toBe('x')
    await files.writeFile(who, 'x')
    expect((await (who === 'here' ? first : events.next())).value.filename).toBe(who)
  }
  await theirs.records.put('never read', 'new')
  await expect.poll(async () => text((await space.records.get('never read'))?.value)).toBe('new')
  expect(scans).not.toHaveBeenCalled()

  const statuses = space.local.watch()
  const until = async (wanted) => {
    while (Object.entries(wanted).some(([name, value]) => status[name] !== value))
      status = (await statuses.next()).value
  }
  let status = (await statuses.next()).value
  await until({ inStep: true })
  ring.partition([laptop])
  await space.records.put('key', 'offline')
  await until({ online: false, unsent: true })
  ring.heal()
  await until({ online: true, inStep: true })
  expect(text((await theirs.records.get('key')).value)).toBe('offline')
})

test('sending leaves a volume in step, with one snapshot for each write', async () => {
  const { laptop } = await ringWithLaptop()
  const volume = await laptop.volumes.create('log', LOCAL)
  for (const name of ['a', 'b', 'c']) {
    await volume.writeFile(name, name)
    await volume.synced()
    expect(await volume.local.status()).toEqual({ online: true, unsent: false, inStep: true })
  }
  const log = await Array.fromAsync((await laptop.volumes.open('log')).log())
  expect(log.map(({ entries }) => entries)).toEqual([3, 2, 1, 0])
})

test('an offline copy of a file arrives though the ring has freed the file', async () => {
  const { ring, owner, laptop } = await ringWithLaptop()
  const theirs = await owner.volumes.create('photos')
  const photo = randomBytes(600_000)
  await theirs.writeFile('photo', photo)
  const volume = await laptop.volumes.open(theirs.share({ write: true }), LOCAL)
  ring.partition([laptop])
  await volume.cp('photo', 'copy')
  await theirs.rm('photo')
  await theirs.prune()
  expect((await owner.gc()).freedBytes).toBeGreaterThan(photo.length)

  ring.heal()
  await volume.synced()
  await theirs.prune()
  await owner.gc()
  expect([await theirs.readdir(), await volume.readdir()]).toEqual([['copy'], ['copy']])
  expect(photo.equals(await theirs.readFile('copy'))).toBe(true)
})

test('what is sent after a revocation is sealed under the new key, and keeps its author', async () => {
  const { ring, owner, laptop } = await ringWithLaptop()
  const [theirs, theirVolume] = [await owner.spaces.create('plans'), await owner.volumes.create('plans')]
  const space = await laptop.spaces.open(theirs.share({ write: true }), LOCAL)
  const volume = await laptop.volumes.open(theirVolume.share({ write: true }), LOCAL)
  const leaked = [theirs.share(), theirVolume.share()]
  ring.partition([laptop])
  await theirs.unshare(leaked[0])
  await theirVolume.unshare(leaked[1])

  const [oldEpochs, sentEpochs] = [new Set(), new Set()]
  const epochsIn = (key, { state, body }) =>
    (isRecordKey(key) ? openRecord(state).versions.flatMap(({ value }) => value ?? []) : [body]).map(epochNamedBy)
  for (const [target, epochs] of [
    [ReplicaDHash.prototype, oldEpochs],
    [sessionOf(laptop).dhash, sentEpochs],
  ]) {
    const real = Reflect.get(target, 'put')
    const spy = vi.spyOn(target, 'put').mockImplementation(function (key, entry, options) {
      if (entry.state.length > 0) for (const epoch of epochsIn(key, entry)) epochs.add(epoch)
      return real.call(this, key, entry, options)
    })
    onTestFinished(() => spy.mockRestore())
  }
  const [large, file] = ['x'.repeat(20_000), randomBytes(700_000)]
  const { context } = await space.records.put('secret', 'record')
  await (
    await space.tables.open('rows', TEXT)
  ).batch([
    { type: 'put', key: 'small', value: 'row' },
    { type: 'put', key: 'large', value: large },
  ])
  await volume.writeFile('file', 'an earlier version'.repeat(1000))
  await volume.writeFile('file', file)
  const before = [...oldEpochs]
  expect(before).toHaveLength(2)

  ring.heal()
  await Promise.all([space.synced(), volume.synced()])
  expect(sentEpochs.size).toBe(2)
  expect(before.filter((epoch) => sentEpochs.has(epoch))).toEqual([])
  const { versions } = await theirs.records.get('secret', TEXT)
  expect(versions).toMatchObject([{ value: 'record' }])
  expect(await (await theirs.tables.open('rows', TEXT)).getVersions('large')).toMatchObject([
    { value: large, author: versions[0].author },
  ])
  expect(file.equals(await theirVolume.readFile('file'))).toBe(true)
  expect((await theirVolume.stat('file')).author).toEqual(versions[0].author)
  await space.records.delete('secret', { context })
  expect(await space.records.get('secret')).toBeUndefined()
})

test('writes under a revoked token are kept and reported, and a new token sends them', async () => {
  const { ring, owner, laptop } = await ringWithLaptop()
  const theirs = await owner.spaces.create('work')
  const token = theirs.share({ write: true })
  const space = await laptop.spaces.open(token, LOCAL)
  ring.partition([laptop])
  await space.records.put('draft', 'hours of work')
  await (await space.tables.open('rows', TEXT)).put('row', 'more')
  await theirs.unshare(token)
  ring.heal()

  await expect(space.synced()).rejects.toThrow(/revoked/)
  await expect(space.records.delete('draft')).rejects.toThrow(/revoked/)
  await expect(space.local.remove()).rejects.toThrow(/only on this device/)
  ring.partition([laptop])
  const restarted = await ring.restart(laptop)
  const again = await restarted.spaces.open(token, LOCAL)
  expect(await again.local.status()).toMatchObject({ unsent: true, problem: { name: 'NotAuthorizedError' } })
  expect(text((await again.records.get('draft')).value)).toBe('hours of work')

  ring.heal()
  const fresh = theirs.share({ write: true })
  await (await vi.waitFor(() => restarted.spaces.open(fresh, LOCAL), { timeout: 30_000 })).synced()
  expect(text((await theirs.records.get('draft')).value)).toBe('hours of work')
  expect(await (await theirs.tables.open('rows', TEXT)).get('row')).toBe('more')
})

test('files written to a volume that was removed meanwhile stay readable until the replica is removed', async () => {
  const { ring, owner, laptop } = await ringWithLaptop()
  const token = (await owner.volumes.create('old')).share({ write: true })
  const volume = await laptop.volumes.open(token, LOCAL)
  ring.partition([laptop])
  await volume.writeFile('late', 'kept')
  await owner.volumes.remove('old')
  ring.heal()
  await expect(volume.synced()).rejects.toThrow(/has been removed/)
  expect(await volume.readFile('late', 'utf8')).toBe('kept')
  await volume.local.remove({ force: true })
  await expect(volume.readdir()).rejects.toThrow(/removed from the device/)
  await expect(laptop.volumes.open(token, LOCAL)).rejects.toThrow(/has been removed/)
})

test('a full replica refuses a write, loses nothing, and has room again once its garbage is dropped', async () => {
  const graceMs = vi.spyOn(GARBAGE_GRACE_MS, 'full', 'get').mockReturnValue(100)
  onTestFinished(() => graceMs.mockRestore())
  const [owner] = (await testnet(1)).nodes
  const { laptop } = await onDisk(owner, { localCapacityBytes: 10_000_000 })
  const volume = await laptop.volumes.create('big', LOCAL)
  const [kept, next] = [randomBytes(6_000_000), randomBytes(6_000_000)]
  await volume.writeFile('kept', kept)
  await expect(volume.writeFile('next', next)).rejects.toMatchObject({
    name: 'QuotaExceededError',
    message: expect.stringContaining('localCapacityBytes'),
  })
  expect(kept.equals(await volume.readFile('kept'))).toBe(true)
  await volume.rm('kept')
  await volume.synced()
  await vi.waitFor(() => volume.writeFile('next', next), { timeout: 45_000, interval: 400 })
  await volume.synced()
  expect(await (await laptop.volumes.open('big')).check()).toMatchObject({ files: 1, missing: [] })
  // The replica has dropped the deleted file, and reads it from the ring's history.
  expect((await volume.usage()).historyBytes).toBe(kept.length)
})

test('two copies of a data folder, each with writes of its own, both get them into the ring', async () => {
  const ring = await testnet(1)
  const { options, laptop } = await onDisk(ring.nodes[0])
  await (await (await laptop.spaces.create('mine', LOCAL)).tables.open('rows', TEXT)).put('before', 'x')
  await laptop.stop()
  const copy = folder()
  cpSync(options.dataDir, copy, { recursive: true })
  await ring.kill(ring.nodes[0])
  const withEach = async (use) => {
    for (const [index, dataDir] of [options.dataDir, copy].entries()) {
      const each = await node({ ...options, dataDir })
      const space = await each.spaces.open('mine', LOCAL)
      await use(space, await space.tables.open('rows', TEXT), index)
      await each.stop()
    }
  }
  await withEach((_space, table, index) => table.put('key', `copy ${index}`))
  await ring.restart(ring.nodes[0])
  let last
  await withEach(async (space, table) => {
    await space.synced()
    last = await rowsOf(table)
  })
  expect(last).toEqual({ before: ['x'], key: ['copy 0', 'copy 1'] })
})

test('a device that starts more often than a context has room for brings back nothing that it has replaced', async () => {
  const { ring, owner, laptop } = await ringWithLaptop()
  const theirs = await owner.spaces.create('long')
  const [token, theirRows] = [theirs.share({ write: true }), await theirs.tables.open('rows', TEXT)]
  await theirs.records.put('key', 'old')
  await theirRows.put('gone', 'old')
  const space = await laptop.spaces.open(token, LOCAL)
  const { store } = await laptop.libp2p.services.store.run.local.load()
  ring.partition([laptop])
  await (await space.tables.open('rows')).delete('gone')
  for (let start = 0; start < 135; start++) {
    // Each has nothing in memory, as after a reload.
    const fresh = new LocalSpaces(ownSpacesOf(laptop), sessionOf(laptop).dhash, store)
    const { records, tables } = await fresh.openSpace(token)
    await records.put('key', `${start}`)
    await (await tables.open('rows')).put('count', `${start}`)
    for (const { local } of fresh.running.values()) local.close(new Error('The page has closed.'))
  }
  await theirRows.put('other', 'new')
  ring.heal()
  await space.synced()

  const reader = await ring.client()
  const replica = await reader.spaces.open(token, LOCAL)
  ring.partition([reader])
  for (const each of [theirs, space, replica]) {
    expect((await each.records.get('key', TEXT)).versions).toMatchObject([{ value: '134' }])
    expect(await rowsOf(await each.tables.open('rows', TEXT))).toEqual({ count: ['134'], other: ['new'] })
  }
})

test('a date from a wrong clock is put right when the write is sent, and cuts no lifetime short', async () => {
  const { ring, owner, laptop } = await ringWithLaptop()
  const theirs = await owner.spaces.create('dates')
  const space = await laptop.spaces.open(theirs.share({ write: true }), LOCAL)
  ring.partition([laptop])
  const YEAR_MS = 365 * 86_400_000
  for (const [key, errorMs] of [
    ['ahead', YEAR_MS],
    ['behind', -YEAR_MS],
  ]) {
    const clock = vi.spyOn(sessionOf(laptop).clock, 'wallMs').mockImplementation(() => Date.now() + errorMs)
    await space.records.put(key, 'x', { ttlMs: 3_600_000 }).finally(() => clock.mockRestore())
  }
  ring.heal()
  await space.synced()
  for (const key of ['ahead', 'behind']) {
    const [{ writtenAtMs, expiresAtMs }, ...others] = (await theirs.records.get(key)).versions
    expect([Math.abs(writtenAtMs - Date.now()) < 600_000, expiresAtMs - writtenAtMs, others]).toEqual([
      true,
      3_600_000,
      [],
    ])
  }
})

test('what a local space cannot do is refused by name', async () => {
  const { owner, laptop } = await ringWithLaptop()
  const theirs = await owner.spaces.create('rules')
  await theirs.synced()
  expect(theirs.local).toBeUndefined()
  await expect((await clientOf(owner)).spaces.open(theirs.share(), LOCAL)).rejects.toThrow(/needs the option "dataDir"/)
  await expect(laptop.spaces.open(theirs.share(), { local: 'yes' })).rejects.toThrow(/true or false/)
  await expect(laptop.spaces.open('nothing', LOCAL)).rejects.toThrow(/no space named/)
  await expect((await laptop.spaces.open(theirs.share(), LOCAL)).records.put('a', 'b')).rejects.toThrow(/read token/)
  const space = await owner.spaces.create('rules', LOCAL)
  await expect(owner.spaces.create('rules', { ...LOCAL, public: true })).rejects.toThrow(/cannot change/)
  await expect(space.records.put('a', 'b', { w: 2 })).rejects.toThrow(/no option "w"/)
  await expect((await space.tables.open('rows')).destroy()).rejects.toThrow(/without the option "local"/)
  await expect((await owner.volumes.create('files', LOCAL)).prune()).rejects.toThrow(/without the option "local"/)
  await expect(space.synced({ signal: AbortSignal.abort(new Error('enough')) })).rejects.toThrow('enough')
})
