// Purging a user, on real nodes.
import { randomBytes } from 'node:crypto'
import { expect, onTestFinished, test, vi } from 'vitest'
import { extendChain, signLink, startChain } from '../../src/access/chain.ts'
import { signStatement } from '../../src/access/log/statement.ts'
import { keyFromSeed } from '../../src/access/signatures.ts'
import { formatToken, oldTokenOf } from '../../src/access/space-token.ts'
import { fromHex } from '../../src/ring/hash.ts'
import { bytesOf } from '../support/memory-blocks.js'
import { folder, node, sessionOf, testnet, text } from '../support/nodes.js'

const DAY_MS = 86_400_000
const NAMES = ['home', 'nas', 'attic', 'Laptop']

const ring = (count, options) => testnet(count, { each: (index) => ({ name: NAMES[index] }), ...options })
const userOf = (member) => sessionOf(member).user.identity.user
const storedBy = (nodes) => Promise.all(nodes.map(async (each) => (await each.status()).storedBytes))

function skipAhead(durationMs) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + durationMs })
  onTestFinished(() => vi.useRealTimers())
}

/** Has each host sweep as hard as it can, and gives how many blocks they freed. */
async function gc(nodes) {
  let blocks = 0
  for (const each of nodes) blocks += (await each.gc()).blocks
  return blocks
}

/** A space with a file and a record, and a check that a node can still read both. */
async function store(owner) {
  await owner.spaces.secret()
  const space = await owner.spaces.create('things', { public: true })
  const content = randomBytes(100_000)
  const cid = await space.files.add(content, { w: 3 })
  await space.records.put('key', 'value', { w: 3 })
  const token = space.share({ write: true })
  await space.shares()
  async function expectIntact(reader) {
    const opened = await reader.spaces.open(token)
    expect(content.equals(await bytesOf(opened.files.cat(cid)))).toBe(true)
    expect(text((await opened.records.get('key')).value)).toBe('value')
  }
  return { space, cid, token, expectIntact }
}

/** Publishes a purge without the checks that `purge` makes first. */
async function signPurge(admin, user, { left = [], atMs } = {}) {
  const { exchange, identity, log } = sessionOf(admin).access
  const admissions = log.roster.hosts().flatMap((host) => log.roster.admissionsOf(host).map(({ id }) => fromHex(id)))
  const body = { purge: { user: fromHex(user), admissions, left } }
  await exchange.publish([await signStatement(identity(), atMs ?? Date.now(), body)])
}

test("an expelled user's data is sized, kept for the trash period and then freed, and nobody else's is", async () => {
  const net = await ring(4)
  const [admin, nas, attic, laptop] = net.nodes
  const hosts = [admin, nas, attic]
  const [theirs, ours] = [await store(laptop), await store(nas)]
  const volume = await laptop.volumes.create('photos')
  await volume.writeFile('a.jpg', randomBytes(200_000))
  const [inBoth, inShared] = [await theirs.space.blocks.put('in both'), await laptop.blocks.put('in the shared space')]
  await ours.space.blocks.put('in both')
  await laptop.records.put('shared', 'stays')
  const user = userOf(laptop)

  await expect(admin.purge('laptop')).rejects.toThrow(/still has hosts on the roster: Laptop/)
  await expect(admin.purge('home')).rejects.toThrow("this node's own user")
  await expect(nas.purge('laptop')).rejects.toThrow('Only an admin can purge')
  await expect(admin.purge('nobody')).rejects.toMatchObject({ name: 'NotFoundError' })
  await expect(admin.purge(' ')).rejects.toThrow('Give the key of the user')
  await expect(admin.unpurge('laptop')).rejects.toThrow('No user laptop has been purged')
  await net.kill(laptop)
  await admin.expel('laptop')
  await net.settled()

  const { spaces } = await admin.usage()
  const owned = spaces.filter(({ owner }) => owner?.user === user)
  expect(owned[0].owner).toMatchObject({ state: 'expelled', hosts: [{ name: 'Laptop' }], purged: false })
  const shared = spaces.find(({ name }) => name === '(shared)')
  await expect(admin.purge(shared.id)).rejects.toThrow('a space with no owner')
  await expect(admin.purge(owned[0].id)).rejects.toThrow(`Its owner is ${user.slice(0, 16)}`)
  const plan = await admin.purge(' LAPTOP ', { dryRun: true })
  expect(plan).toMatchObject({ user, spaces: 3, complete: true, purged: false })
  expect(plan.bytes).toBeGreaterThan(300_000)
  expect(plan.bytes).toBeLessThan(330_000)

  const holder = await nas.spaces.open(theirs.token)
  await holder.records.put('before', 'the purge')
  expect(await admin.purge(user.slice(0, 8).toUpperCase())).toMatchObject({ purged: true, unheard: [] })
  await expect(holder.records.put('after', 'the purge')).rejects.toThrow("An admin has purged this space's owner")
  expect(await gc(hosts)).toBe(0)
  skipAhead(6.9 * DAY_MS)
  expect(await gc(hosts)).toBe(0)
  await theirs.expectIntact(attic)

  // One host frees its copies first, and does not fetch them back from the others.
  skipAhead(0.2 * DAY_MS)
  expect(await gc([admin])).toBeGreaterThan(1)
  const [{ entries }, { replicator }] = [await admin.status(), sessionOf(admin)]
  const before = replicator.repairedBytes
  replicator.reconsider()
  await expect.poll(() => replicator.repairedBytes).toBeGreaterThan(before)
  await net.settled()
  expect((await admin.status()).entries).toBe(entries)

  await gc([nas, attic])
  expect(Math.max(...(await storedBy(hosts)))).toBeLessThan(120_000)
  expect(await admin.blocks.has(theirs.cid)).toBe(false)
  expect(await holder.records.get('key')).toBeUndefined()
  await ours.expectIntact(attic)
  expect([await admin.blocks.copies(inBoth), await admin.blocks.copies(inShared)]).toEqual([3, 3])
  expect(text((await admin.records.get('shared')).value)).toBe('stays')
})

test('a user who has only a client is told, can still read, and loses nothing when the purge is taken back', async () => {
  const net = await ring(3)
  const [admin, nas, attic] = net.nodes
  const onNotice = vi.fn()
  const client = await node({ invite: await admin.invite({ role: 'writer' }), listen: [], onNotice })
  const { space, expectIntact } = await store(client)
  await space.blocks.put('under the standing pin')
  const leased = await space.files.add('leased', { ttlMs: DAY_MS })
  const volume = await client.volumes.create('notes')
  await volume.writeFile('a.txt', 'a note')
  const { owner } = (await admin.usage()).spaces[0]
  expect(owner).toEqual({ user: userOf(client), hosts: [], state: 'client', self: false, purged: false })

  await admin.purge(owner.user)
  await expect(space.blocks.put('more')).rejects.toThrow('ask an admin to run "purge --undo"')
  await expect(space.records.put('key', 'other')).rejects.toMatchObject({ name: 'NotAuthorizedError' })
  expect(await gc(net.nodes)).toBe(0)
  skipAhead(6 * DAY_MS)
  expect(await gc(net.nodes)).toBe(0)
  await expectIntact(client)
  expect(text(await (await client.volumes.open('notes')).readFile('a.txt'))).toBe('a note')
  // It reads the roster now, where any other call would do so only every few seconds.
  await client.admins.list()
  expect((await client.status()).purged).toMatch("An admin has purged this node's user")
  expect(onNotice).toHaveBeenCalledWith((await client.status()).purged)

  // This host misses the news, and is cut off when its trash period ends.
  net.partition([attic])
  expect((await admin.unpurge(owner.user)).unheard).toMatchObject([{ name: 'attic' }])
  await space.pins.restore((await space.pins.list({ ended: true })).find(({ cid }) => cid === leased.toString()))
  const { entries } = await attic.status()
  sessionOf(attic).clock.provenAgeMs = () => 8 * DAY_MS
  skipAhead(1.5 * DAY_MS)
  await attic.gc().catch((error) => expect(error.name).toBe('UnavailableError'))
  expect((await attic.status()).entries).toBe(entries)
  await space.records.put('later', 'write')
  await expectIntact(nas)
})

test("a stolen admin's purge spares users who have hosts, cannot be backdated, and ends with its expulsion", async () => {
  const net = await ring(4)
  const [admin, nas, attic, stolen] = net.nodes
  await admin.admins.add('laptop')
  const client = await net.client()
  const [admins, members, clients] = [await store(admin), await store(nas), await store(client)]
  await expect(stolen.purge('home')).rejects.toThrow('is an admin')
  const left = net.nodes.map(({ libp2p }) => libp2p.peerId.toString())
  for (const victim of [admin, nas, client])
    await signPurge(stolen, userOf(victim), { left, atMs: Date.now() - 30 * DAY_MS })
  for (const { space } of [admins, members]) await space.records.put('still', 'writable')
  await expect(clients.space.records.put('not', 'writable')).rejects.toThrow('purged')
  expect(await gc(net.nodes)).toBe(0)

  skipAhead(6 * DAY_MS)
  await net.kill(stolen)
  const { undone } = await admin.expel('laptop')
  expect(undone).toContain(`the removal of what the user ${userOf(client).slice(0, 16)} had stored`)
  await net.settled()
  skipAhead(2 * DAY_MS)
  expect(await gc([admin, nas, attic])).toBe(0)
  await clients.expectIntact(attic)
  await clients.space.records.put('writable', 'again')
})

test('the period outlasts a restart, starts afresh with a new purge, and is not cut short by one wrong clock', async () => {
  const net = await ring(4)
  const laptop = net.nodes[3]
  const { cid, expectIntact } = await store(laptop)
  await laptop.leave()
  const hosts = () => net.nodes.slice(0, 3)
  const [admin, nas] = hosts()
  await expect.poll(() => admin.purge('laptop', { dryRun: true })).toMatchObject({ state: 'departed' })
  await admin.purge('laptop')
  await gc(hosts())
  skipAhead(5 * DAY_MS)
  await admin.unpurge('laptop')
  await admin.purge('laptop')
  await gc(hosts())
  skipAhead(5 * DAY_MS)
  expect(await gc(hosts())).toBe(0)

  const { machine } = sessionOf(nas).clock
  sessionOf(nas).clock.machine = { ...machine, wallMs: () => machine.wallMs() + 100 * DAY_MS }
  expect(await gc([nas])).toBe(0)
  sessionOf(nas).clock.machine = machine
  await expectIntact(admin)

  await net.restart(net.nodes[2])
  await net.settled()
  skipAhead(2.1 * DAY_MS)
  expect(await gc(hosts())).toBe(3)
  expect(await admin.blocks.has(cid)).toBe(false)
})

test('a purge ends for good when its user comes back with a host', async () => {
  const [admin] = (await ring(3)).nodes
  const dataDir = folder()
  const join = async () => node({ dataDir, name: 'laptop', invite: await admin.invite() })
  const first = await join()
  const { token } = await store(first)
  await first.leave()
  await expect.poll(() => admin.purge('laptop')).toMatchObject({ purged: true })
  const holder = await admin.spaces.open(token)
  await expect(holder.records.put('key', 'purged')).rejects.toThrow('purged')
  await (await join()).leave()
  await expect.poll(() => admin.purge('laptop', { dryRun: true })).toMatchObject({ state: 'departed', purged: false })
  await holder.records.put('key', 'back')
})

/** Claims the space of a key of format 1 for a node's user. */
async function claim(claimant, seed) {
  const { exchange, identity } = sessionOf(claimant).access
  const key = keyFromSeed(seed)
  const toUser = extendChain(
    startChain(key.publicKey.raw),
    signLink(key, 'successor', { key: fromHex(identity().user) }),
  )
  await exchange.publish([await exchange.sign(identity().after(toUser), { succession: true })])
}

test('hosts free what was handed over or claimed unaided, but never an unclaimed space or the shared one', async () => {
  const net = await ring(3, { trashMs: 400 })
  const [admin] = net.nodes
  const [first, second] = [await net.client(), await net.client()]
  const { keyring } = sessionOf(admin)
  const { cid: handedOver } = await store(first)
  await first.spaces.recover(await second.spaces.secret())
  const seeds = [randomBytes(32), randomBytes(32)]
  const [claimed, unclaimed] = await Promise.all(
    seeds.map((seed) => second.spaces.open(formatToken(oldTokenOf(keyring.invite.ring, seed, false)))),
  )
  const cids = [handedOver]
  for (const [index, space] of [claimed, unclaimed, second].entries()) cids.push(await space.files.add(`file ${index}`))
  await claim(second, seeds[0])
  await claim(second, keyring.sharedSeed)

  await expect(admin.purge(unclaimed.id.slice(0, 16))).rejects.toThrow('nobody has claimed')
  await signPurge(admin, unclaimed.id)
  expect(await admin.purge(userOf(second))).toMatchObject({ purged: true })
  const copies = () => Promise.all(cids.map((cid) => admin.blocks.copies(cid)))
  await expect.poll(copies).toEqual([0, 0, 3, 3])
  await gc(net.nodes)
  expect(await copies()).toEqual([0, 0, 3, 3])
  await second.records.put('shared', 'is still writable')
})
