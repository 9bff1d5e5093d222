import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { Author } from '../../src/records/author.ts'
import { readRecord, RecordStore } from '../../src/records/store.ts'
import { NOTHING_SEEN } from '../../src/records/versions.ts'
import { node, ownSpacesOf, sessionOf, testnet, text, withSecret } from '../support/nodes.js'

const KB = 1000
const refused = (name, pattern) => ({ name, message: expect.stringMatching(pattern) })
const guestOf = async (invite) => withSecret(await node({ invite, listen: [] }))

/** Stores blocks of 50 kB all at once, and says how many were taken. */
async function fill({ blocks }, count) {
  const results = await Promise.allSettled(Array.from({ length: count }, () => blocks.put(randomBytes(50 * KB))))
  for (const { reason } of results) if (reason) expect(reason).toMatchObject(refused('QuotaExceededError', /quota/))
  return results.filter(({ status }) => status === 'fulfilled').length
}

test("a guest reads blocks that it can name, and nothing of the shared space's records", async () => {
  const [member] = (await testnet(2)).nodes
  const cid = await member.files.add('for everyone')
  await member.records.put('secret', 'for members')
  const guest = await guestOf(await member.invite({ role: 'guest' }))
  expect(text(await guest.blocks.get(cid))).toBe('for everyone')
  for (const call of [
    () => guest.records.get('secret'),
    () => guest.files.add('x'),
    () => guest.pins.list(),
    () => guest.invite(),
    () => guest.survey(),
  ])
    await expect(call()).rejects.toMatchObject({ name: 'NotAuthorizedError' })
  await expect(guest.spaces.create('mine')).rejects.toMatchObject(refused('QuotaExceededError', /no quota/))

  // The holders refuse too, even a guest that has somehow come by the shared key.
  const writing = await guestOf(await member.invite({ role: 'guest', quotaBytes: 100 * KB }))
  const { dhash } = sessionOf(writing)
  const store = new RecordStore(dhash, new Author(await sessionOf(member).sharedKeys(), randomBytes))
  const address = store.author.address(0, 'secret')
  for (const call of [
    () => readRecord(dhash, address.id, { what: 'it' }),
    () => Array.fromAsync(store.list(0, '')),
    () => store.write(address, { value: Buffer.from('x'), context: NOTHING_SEEN, ttlMs: Infinity }, {}),
  ])
    await expect(call()).rejects.toMatchObject(refused('NotAuthorizedError', /shared space/))
  expect((await member.records.get('secret')).versions).toHaveLength(1)

  // A proof is good for one space.
  const theirs = await member.spaces.create('theirs')
  const own = await writing.spaces.create('own')
  const { spaceProof } = await ownSpacesOf(writing)
    .openVolume(own.share({ write: true }))
    .withStore(undefined, async ({ owner }) => owner)
  const block = { state: randomBytes(32), body: Buffer.from('for everyone') }
  await expect(
    dhash.put(`${Buffer.from(cid.multihash.digest).toString('hex')}00`, block, {
      owner: { space: Buffer.from(theirs.id, 'hex'), spaceProof },
    }),
  ).rejects.toMatchObject(refused('NotAuthorizedError', /a space that it may write/))
})

test('guests are held to the quota of their space, their address and their invite, and removal makes room', async () => {
  const [member] = (await testnet(3)).nodes
  const invite = await member.invite({ role: 'guest', name: 'site', quotaBytes: 800 * KB, quotaEachBytes: 500 * KB })
  const [first, second, third] = [await guestOf(invite), await guestOf(invite), await guestOf(invite)]
  const notes = await first.spaces.create('notes')
  const cid = await notes.files.add(randomBytes(300 * KB))
  expect(await fill(notes, 10)).toBe(3)
  await expect(notes.blocks.put(randomBytes(60 * KB))).rejects.toThrow(/quota for each space, 500 kB/)
  const sameAddress = await second.spaces.create('notes')
  await expect(sameAddress.blocks.put(randomBytes(60 * KB))).rejects.toThrow(/quota for each address/)

  // A visitor from elsewhere, as the member that it greeted would have seen it.
  const { keyring, chord, rpc } = sessionOf(third)
  keyring.visa = await sessionOf(member).keyring.issueVisa(chord.view.memberRecords.host, 'another address')
  for (const { outbound } of rpc.lines.values()) outbound.close(new Error('It has a new visa'))
  const elsewhere = await third.spaces.create('notes')
  expect(await fill(elsewhere, 10)).toBe(6)
  await expect(elsewhere.blocks.put(randomBytes(60 * KB))).rejects.toThrow(/this invite's quota, 800 kB/)

  const { spaces, invites } = await member.usage()
  expect(invites).toMatchObject([{ name: 'site', quotaBytes: 800 * KB }])
  expect(invites[0].bytes / KB).toBeCloseTo(775, -2)
  expect(spaces.slice(0, 2).map(({ id }) => id)).toEqual([notes.id.slice(0, 16), elsewhere.id.slice(0, 16)])

  await notes.files.remove(cid)
  const bytes = randomBytes(250 * KB)
  await expect.poll(() => notes.blocks.put(bytes).catch(String), { interval: 500 }).not.toBeTypeOf('string')
})

test('in a larger ring each holder enforces its share, and a quota outlasts the hosts that first counted it', async () => {
  const net = await testnet(6, { replicas: 2 })
  const guest = await guestOf(await net.nodes[5].invite({ role: 'guest', quotaBytes: 2000 * KB }))
  const space = await guest.spaces.create('large')
  const taken = await fill(space, 120)
  expect(taken).toBeGreaterThanOrEqual(38)
  expect(taken).toBeLessThan(70)

  const { bytes } = (await net.nodes[5].usage()).invites[0]
  for (const leaver of net.nodes.slice(0, 4)) await leaver.leave()
  await net.settled()
  await expect.poll(async () => (await net.nodes[5].usage()).invites[0].bytes).toBeGreaterThanOrEqual(bytes)
  expect(await fill(space, 5)).toBe(0)
})

test('a used-up quota is named though a holder is out of reach, since its return would not help', async () => {
  const [member, other] = (await testnet(2)).nodes
  const guest = await guestOf(await member.invite({ role: 'guest', quotaBytes: 120 * KB }))
  const space = await guest.spaces.create('small')
  expect([await fill(space, 2), await fill(space, 1)]).toEqual([2, 0])
  await other.stop()
  expect(await fill(space, 1)).toBe(0)
})

test("whoever has used up a quota can still remove, and that empties nobody else's trash", async () => {
  const { nodes } = await testnet(6)
  const others = await nodes[0].files.add('removed by mistake')
  await nodes[0].files.remove(others)
  const { files } = await guestOf(await nodes[0].invite({ role: 'writer', quotaBytes: 6000 * KB }))
  const added = []
  for (let refusals = 0; refusals < 4;)
    await files.add(randomBytes(1000 * KB)).then(
      (cid) => added.push(cid),
      () => refusals++,
    )
  for (const cid of added) await files.remove(cid)

  const bytes = randomBytes(3000 * KB)
  await expect.poll(() => files.add(bytes).catch(String), { interval: 500 }).not.toBeTypeOf('string')
  expect(await nodes[0].blocks.copies(others)).toBe(3)
})

test("a guest who meets the quota does not empty the trash of the invite's other guests", async () => {
  const [member] = (await testnet(1)).nodes
  const invite = await member.invite({ role: 'guest', quotaBytes: 500 * KB })
  const [alice, eve] = [
    await (await guestOf(invite)).spaces.create('own'),
    await (await guestOf(invite)).spaces.create('own'),
  ]
  const cids = []
  for (const { files } of [alice, eve]) {
    cids.push(await files.add(randomBytes(200 * KB)))
    await files.remove(cids.at(-1))
  }
  const bytes = randomBytes(200 * KB)
  await expect.poll(() => eve.blocks.put(bytes).catch(String), { interval: 500 }).not.toBeTypeOf('string')
  await alice.files.restore(cids[0])
  expect(await alice.files.check(cids[0])).toMatchObject({ missing: 0 })
})

test('a revoked invite is shut out at every member, even one that joins later, and others are not', async () => {
  const net = await testnet(4)
  const [first, , , last] = net.nodes
  const [doomed, spared, forMembers] = await Promise.all(
    [{ role: 'guest', quotaBytes: 900 * KB, name: 'doomed' }, { role: 'writer' }, {}].map((terms) =>
      first.invite(terms),
    ),
  )
  const [guest, writer] = [await guestOf(doomed), await guestOf(spared)]
  const space = await guest.spaces.create('mine')
  const cids = await Promise.all(Array.from({ length: 20 }, (_, index) => space.blocks.put(`block ${index}`)))

  const listed = async () => (await last.invites.list()).find(({ name }) => name === 'doomed')
  await expect.poll(listed).toMatchObject({ role: 'guest', state: 'valid', quotaBytes: 900 * KB })
  await first.leave()
  expect(await last.invites.revoke((await listed()).id.slice(0, 8).toUpperCase())).toMatchObject({ state: 'revoked' })
  await last.invites.revoke(` "${forMembers}"\n`)
  const joiner = await net.add()
  await net.settled()
  await expect
    .poll(async () => (await joiner.invites.list()).filter(({ state }) => state === 'revoked'))
    .toHaveLength(2)

  const revoked = refused('NotAuthorizedError', /revoked/)
  for (const cid of cids) await expect(space.blocks.get(cid)).rejects.toMatchObject(revoked)
  await expect(space.records.put('key', 'value')).rejects.toMatchObject(revoked)
  const bootstrap = (await last.status()).addresses
  for (const invite of [doomed, forMembers]) await expect(node({ invite, bootstrap })).rejects.toMatchObject(revoked)
  await writer.records.put('key', 'value')
  await expect(last.invites.revoke('0000')).rejects.toMatchObject({ name: 'NotFoundError' })
})

test('an invite whose terms cannot hold is refused', async () => {
  const [member] = (await testnet(1)).nodes
  for (const [terms, cause] of [
    [{ quotaBytes: 5 }, /no quota can hold it/],
    [{ role: 'guest', quotaEachBytes: 5 }, /needs a quota for all/],
    [{ role: 'guest', quotaBytes: '5MB' }, /whole number of bytes/],
    [{ name: 'two\nlines' }, /one line/],
  ])
    await expect(member.invite(terms)).rejects.toMatchObject(refused('InvalidInputError', cause))
})
