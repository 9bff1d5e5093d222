// A family has a server, a desktop and a laptop, which are all members and all one user's devices. A thief gets a copy of
// the laptop's data folder.
import { randomBytes } from 'node:crypto'
import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { parseSecret } from '../../src/access/identity.ts'
import { signStatement } from '../../src/access/log/statement.ts'
import { AREAS, openRecord, recordKey } from '../../src/records/kind.ts'
import { RecordState } from '../../src/records/pb/records.ts'
import { contextOf } from '../../src/records/versions.ts'
import { folder, node, ownSpacesOf, sessionOf, testnet, text } from '../support/nodes.js'

const PHOTO = randomBytes(100_000)
const REFUSED = { name: 'NotAuthorizedError' }
const NAMES = ['server', 'desktop', 'laptop', 'nas']
const valueOf = async (space, key) => text((await space.records.get(key))?.value)
const peerIdOf = ({ libp2p }) => libp2p.peerId.toString()

function folderHas(path, bytes) {
  const files = readdirSync(path, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  return files.some((file) => readFileSync(join(file.parentPath, file.name)).includes(bytes))
}

/** `stolen` is the place of the machine that is stolen. The first is the most senior device, and founded the ring. */
async function family(stolen) {
  const dataDir = folder()
  const ring = await testnet(4, { dataDir, each: (index) => ({ name: NAMES[index] }) })
  const [server, desktop, laptop] = ring.nodes
  const secret = await server.spaces.secret()
  await server.spaces.forgetSecret()
  for (const device of [desktop, laptop]) await device.spaces.recover(secret)

  const victim = ring.nodes[stolen]
  await (await victim.spaces.create('notes')).records.put('pin code', '1234')
  await (await victim.volumes.create('backups')).writeFile('photo', PHOTO)
  await (await victim.volumes.create('work')).writeFile('plan', 'good')

  async function steal() {
    await ring.settled()
    await victim.stop()
    const copy = folder()
    cpSync(join(dataDir, `${stolen}`), copy, { recursive: true })
    expect(folderHas(copy, Buffer.from(parseSecret(secret)))).toBe(false)
    await sleep(5)
    const theftMs = Date.now()
    await sleep(5)
    return { thief: await node({ dataDir: copy, name: NAMES[stolen] }), theftMs }
  }
  return { ring, secret, steal }
}

/** The thief's code no longer believes that it has been expelled, so only the other hosts can refuse it. */
function alter(thief) {
  const { doorkeeper, log } = sessionOf(thief).access
  vi.spyOn(doorkeeper, 'standingOf').mockReturnValue('member')
  vi.spyOn(log, 'add').mockReturnValue([])
}

/** What a holder has on its disk for a record, as an accomplice could hand it to the thief. */
async function storedVersions(holders, id) {
  const heads = await Promise.all(holders.map((holder) => sessionOf(holder).replicator.holdings.head(recordKey(id))))
  return heads.flatMap((head) => (head === undefined ? [] : openRecord(head.state).versions))
}

test('after the expulsion a thief reads nothing new and writes nothing, and all that it destroyed comes back', async () => {
  const { ring, secret, steal } = await family(2)
  const [server, desktop, , nas] = ring.nodes
  const friend = await ring.client()
  const shared = await friend.spaces.open((await server.spaces.open('notes')).share({ write: true, name: 'friend' }))
  const { thief, theftMs } = await steal()

  await expect(thief.spaces.secret()).rejects.toThrow('does not keep the recovery secret')
  const [notes, work] = [await thief.spaces.open('notes'), await thief.volumes.open('work')]
  expect(await valueOf(notes, 'pin code')).toBe('1234')
  const [good] = await Array.fromAsync(work.log())
  await notes.records.put('pin code', 'ransom')
  await notes.records.put('planted', 'ransom')
  await work.writeFile('plan', 'ransom')
  await work.prune()
  await thief.volumes.remove('backups')
  const backDoor = notes.share({ write: true, name: 'back door' })
  await notes.shares()
  const [used, unused, writer] = [await thief.invite(), await thief.invite(), await thief.invite({ role: 'writer' })]
  const accomplice = await node({ dataDir: folder(), invite: used, name: 'accomplice' })
  const theirClient = await node({ invite: writer, listen: [] })
  alter(thief)

  const expelled = await desktop.expel('Laptop', { sinceMs: theftMs })
  expect(expelled).toMatchObject({
    peerId: peerIdOf(thief),
    own: true,
    member: true,
    letIn: [{ peerId: peerIdOf(accomplice), kept: false }],
    shares: [{ space: 'notes', name: 'back door', kept: false }],
    canStrikeBack: false,
    unfinished: [],
  })
  expect((await server.devices()).map((device) => [device.name, device.expelled])).toEqual([
    ['server', false],
    ['desktop', false],
    ['laptop', true],
  ])

  // It is shut out under its own name, and by every way in that it had prepared.
  await expect(notes.records.put('pin code', 'again')).rejects.toThrow(/expelled/)
  await expect(thief.records.put('shared', 'again')).rejects.toThrow(/expelled/)
  await expect(thief.blocks.put('junk')).rejects.toThrow(/expelled/)
  await expect(
    node({ dataDir: folder(), invite: unused, bootstrap: (await server.status()).addresses }),
  ).rejects.toThrow(/revoked/)
  await expect(theirClient.records.put('shared', 'again')).rejects.toThrow(/revoked/)
  await expect(accomplice.records.put('shared', 'again')).rejects.toThrow(/off the roster/)
  await expect(friend.spaces.open(backDoor)).rejects.toThrow(/revoked/)
  await Promise.all([accomplice.stop(), theirClient.stop()])

  const ours = await server.spaces.open('notes')
  await ours.rollback(theftMs)
  expect([await valueOf(ours, 'pin code'), await valueOf(ours, 'planted')]).toEqual(['1234', undefined])
  await server.volumes.undelete('backups')
  expect(PHOTO.equals(await (await desktop.volumes.open('backups')).readFile('photo'))).toBe(true)
  await server.volumes.undelete('work')
  await (await server.volumes.open('work')).restore(good.id)
  expect(await (await desktop.volumes.open('work')).readFile('plan', 'utf8')).toBe('good')

  // The friend has noticed nothing. No key that the thief has opens what either of them writes now.
  await ours.records.put('new', 'by the owner', { w: 3 })
  await shared.records.put('newer', 'by the friend', { w: 3 })
  expect([await valueOf(shared, 'new'), await valueOf(ours, 'newer')]).toEqual(['by the owner', 'by the friend'])
  const stolenSpace = ownSpacesOf(thief).lists.keychain.open(
    (await ownSpacesOf(server).find({ key: 'notes', suffix: '' })).token,
  )
  const author = await stolenSpace.withStore(undefined, async (store) => store.author)
  const honest = [server, desktop, nas]
  for (const key of ['new', 'newer']) {
    const { id } = author.address(AREAS.user, key)
    const [version] = await storedVersions(honest, id)
    expect(() => author.valueOf(id, version)).toThrow(/do not open/)
  }

  // A version that it signs now, dated before the theft, does not get in even from a member's own disk.
  const { id, name } = author.address(AREAS.user, 'new')
  const draft = {
    value: Buffer.from('forged'),
    context: contextOf(await storedVersions(honest, id)),
    ttlMs: Infinity,
    unencrypted: true,
  }
  const { version } = await author.write(
    id,
    draft,
    { now: () => 0, wallMs: () => theftMs - 60_000 },
    async (signed) => ({
      version: signed,
      context: draft.context,
    }),
  )
  const state = RecordState.encode({ space: author.keys.publicKey, name, versions: [version] })
  for (const holder of honest)
    await sessionOf(holder).replicator.holdings.merge(recordKey(id), { state, body: new Uint8Array(0) })
  expect([await valueOf(ours, 'new'), await valueOf(shared, 'new')]).toEqual(['by the owner', 'by the owner'])

  await thief.stop()
  expect(await ring.settled()).toMatchObject({ state: 'safe' })

  // Every device of the user's is lost, and the secret alone brings everything back.
  const heir = await node({ invite: await nas.invite({ role: 'writer' }), listen: [], secret })
  expect(await valueOf(await heir.spaces.open('notes'), 'newer')).toBe('by the friend')
  expect(await (await heir.volumes.open('work')).readFile('plan', 'utf8')).toBe('good')
})

test('a thief who has the senior device expels the others, and the recovery secret overrules it', async () => {
  const { ring, secret, steal } = await family(0)
  const [, desktop, laptop, nas] = ring.nodes
  const { thief, theftMs } = await steal()
  expect(await desktop.expel('server', { dryRun: true })).toMatchObject({ canStrikeBack: true })
  for (const name of ['desktop', 'laptop', 'nas']) await thief.expel(name)
  await expect.poll(async () => (await desktop.status()).offRoster).toMatch(/expelled/)
  await expect(desktop.expel('server')).rejects.toThrow(/recovery secret/)

  const { undone } = await desktop.expel('server', { secret, sinceMs: theftMs })
  expect(undone).toHaveLength(3)
  for (const member of [desktop, laptop, nas])
    await expect.poll(() => member.status()).toMatchObject({ offRoster: undefined, members: 3 })
  await expect(thief.records.put('shared', 'again')).rejects.toMatchObject(REFUSED)
  await thief.stop()

  await (await laptop.volumes.open('work')).writeFile('after', 'works')
  expect(await (await desktop.volumes.open('work')).readdir()).toEqual(['after', 'plan'])
  expect(await valueOf(await laptop.spaces.open('notes'), 'pin code')).toBe('1234')
  expect(await ring.settled()).toMatchObject({ state: 'safe' })
  expect(await nas.admins.list()).toMatchObject([{ self: false }])
})

test('a device is expelled from the small side of a partition while it is off, and the work ends by itself', async () => {
  const { ring } = await family(2)
  const [server, desktop, laptop, nas] = ring.nodes
  await ring.settled()
  await ring.kill(laptop)
  ring.partition([desktop])

  const expelled = await desktop.expel('laptop')
  expect(expelled.unheard.map(({ name }) => name).sort()).toEqual(['nas', 'server'])
  expect(expelled.unfinished).not.toEqual([])
  const notes = await server.spaces.open('notes')
  await notes.records.put('meanwhile', 'on the large side')

  ring.heal()
  const { log } = sessionOf(nas).access
  await expect.poll(() => log.space(notes.id).cutOffs.size).toBe(1)
  const back = await ring.restart(laptop)
  await expect(back.records.put('shared', 'again')).rejects.toThrow(/expelled/)
  expect(await valueOf(await desktop.spaces.open('notes'), 'pin code')).toBe('1234')
  expect(await valueOf(await desktop.spaces.open('notes'), 'meanwhile')).toBe('on the large side')
  expect(await ring.settled()).toMatchObject({ state: 'safe' })
})

test('a stolen client cannot hide from the list of devices, jam the lists, or keep out the device that it expels', async () => {
  const ring = await testnet(2)
  const start = async () => node({ invite: await ring.nodes[0].invite({ role: 'writer' }), dataDir: folder() })
  const [thief, phone] = [await start(), await start()]
  await expect(thief.spaces.create('notes').then(() => thief.spaces.forgetSecret())).rejects.toThrow(
    'Run "secret" first',
  )
  const secret = await thief.spaces.secret()
  await thief.spaces.forgetSecret()
  await phone.spaces.recover(secret)
  const notes = await phone.spaces.open('notes')
  await notes.records.put('key', 'value')

  const { home, identity } = ownSpacesOf(thief).lists.keychain
  await home.withStore(undefined, async (store) => {
    const address = store.author.address(AREAS.grant, identity.device)
    const { versions } = await store.read(address.id, { what: 'its own record' })
    await store.write(address, { value: undefined, context: contextOf(versions), ttlMs: Infinity }, {})
  })
  const junk = { name: 'junk', token: 'junk', removed: [7, { id: 'junk', token: 'junk' }] }
  for (const key of ['space/junk', 'space/notes']) await home.contents.records.put(key, junk, { codec: 'json' })
  const volumes = [{ id: 'junk', name: 'junk', token: 'junk' }]
  await home.contents.records.put('volume/junk', { volumes, removed: [], removals: 0 }, { codec: 'json' })
  expect((await phone.devices()).map(({ id }) => id)).toContain(identity.device)
  await thief.expel(peerIdOf(phone))

  await expect(notes.records.put('key', 'refused')).rejects.toMatchObject(REFUSED)
  const { id } = (await phone.devices()).find(({ self }) => !self)
  expect(await phone.expel(id.slice(0, 8), { secret })).toMatchObject({ own: true, unfinished: [] })
  await phone.spaces.undelete('notes')
  await (await phone.spaces.open('notes')).records.put('new', 'value')
  expect(await valueOf(notes, 'key')).toBe('value')
  await expect(thief.spaces.list()).rejects.toMatchObject(REFUSED)
})

test('a space comes back though a thief has removed it, and then another of the same name', async () => {
  const [owner] = (await testnet(1)).nodes
  await (await owner.spaces.create('notes')).records.put('key', 'value')
  await owner.spaces.remove('notes')
  await owner.spaces.create('notes')
  await owner.spaces.remove('notes')
  await ownSpacesOf(owner).lists.keychain.home.contents.records.put('space/notes', 'junk')
  await owner.spaces.undelete('notes', { as: 'decoy' })
  await owner.spaces.undelete('notes')
  expect(await valueOf(await owner.spaces.open('notes'), 'key')).toBe('value')
})

test.for(['member', 'client'])(
  'an expulsion by a %s keeps the cutoffs from before the theft, and no other',
  async (role) => {
    const ring = await testnet(3)
    const [server, laptop] = ring.nodes
    const secret = await server.spaces.secret()
    const owner = role === 'member' ? server : await ring.client()
    for (const device of new Set([laptop, owner]).difference(new Set([server]))) await device.spaces.recover(secret)
    const room = await laptop.spaces.create('room')
    const [lodgers, friends] = [room.share({ write: true }), room.share({ write: true })]
    await room.unshare(lodgers)
    const theftMs = Date.now()
    const { exchange } = sessionOf(laptop).access
    const sign = exchange.sign.bind(exchange)
    vi.spyOn(exchange, 'sign').mockImplementation((signer, body) =>
      body.cutoff === undefined ? sign(signer, body) : signStatement(signer, theftMs - 60_000, body),
    )
    await room.unshare(friends)

    const { log } = sessionOf(server).access
    const cutoffs = log.about(room.id).filter(({ kind }) => kind === 'cutoff')
    expect(cutoffs.map((cutoff) => log.stands(cutoff))).toEqual([true, true])
    await owner.expel(peerIdOf(laptop), { sinceMs: theftMs })
    expect(cutoffs.map((cutoff) => log.stands(cutoff))).toEqual([true, false])
  },
)
