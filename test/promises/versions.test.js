// Real nodes play the hosts of a newer version, by being given features, kinds and records that this version lacks.
import { expect, test } from 'vitest'
import { MemberRecord, Signed } from '../../src/access/pb/access.ts'
import { seal } from '../../src/access/signatures.ts'
import { everyMemberHas } from '../../src/chord/features.ts'
import { NOTIFY } from '../../src/chord/methods.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { sha256, toHex } from '../../src/ring/hash.ts'
import { ABSENT, app, expectReadable, folder, node, putMany, sessionOf, testnet, text } from '../support/nodes.js'

const NOTE = {
  code: 0x7e,
  feature: 'notes',
  hasBody: false,
  validateBody() {},
  validateState() {},
  merge: (a) => a,
  checkLimits() {},
  labels: () => [],
}

const keyOfNode = ({ libp2p }) => libp2p.services.store.components.privateKey
const hostOf = ({ libp2p }) => libp2p.peerId.toString()

async function upgrade(member) {
  const { chord, dhash } = sessionOf(member)
  dhash.parts.kinds.byCode.set(NOTE.code, NOTE)
  chord.parts.settings.features = [NOTE.feature]
  await chord.refreshAddresses()
}

async function settled(members) {
  const phases = () => members.flatMap((one) => sessionOf(one).chord.view.table.hosts()).map((row) => row.member.phase)
  await expect.poll(phases).toEqual(Array.from({ length: members.length ** 2 }, () => 'settled'))
}

async function putNotes(writer, count) {
  const notes = Array.from({ length: count }, (_, index) => `note ${index}`)
  const put = async (note) => {
    const key = keyOf(toHex(sha256(note)), NOTE)
    await sessionOf(writer).dhash.put(key, { state: Buffer.from(note), body: new Uint8Array(0) }, { everyHolder: true })
    return { key, note }
  }
  return Promise.all(notes.map(put))
}

async function copiesOf(members, notes) {
  const count = async ({ key }) =>
    (await Promise.all(members.map((one) => sessionOf(one).engine.head(key)))).filter(Boolean).length
  return new Set(await Promise.all(notes.map(count)))
}

/** The member's newest record with some fields changed, signed as the member would. */
function recordWith(member, changes) {
  const fields = MemberRecord.decode(Signed.decode(sessionOf(member).chord.self.record).payload)
  return seal(keyOfNode(member), 'member', MemberRecord.encode({ ...fields, number: fields.number + 1, ...changes }))
}

function gossip(from, to, sightings) {
  return sessionOf(from).chord.peers.call(sessionOf(to).chord.self, NOTIFY, { sightings })
}

/** Takes a stopped member's place, and serves the ring only in another version of the protocol. */
async function inPlaceOf(member, version) {
  const [privateKey, { ringName }] = [keyOfNode(member), sessionOf(member).rpc]
  const listen = member.libp2p.getMultiaddrs().map((address) => address.decapsulateCode(421).toString())
  await member.stop()
  const other = await app({}, { privateKey, addresses: { listen }, start: false })
  await other.handle(`/ringstore/chord/${version}/${ringName}`, () => {})
  await other.start()
}

test('a feature starts only when every member has it, and those that lag are named', async () => {
  const { nodes } = await testnet(3)
  const [first, second, last] = nodes
  const session = sessionOf(first)
  const lagging = async () =>
    (await first.survey()).members.flatMap(({ peerId, lacks }) => lacks.map((feature) => [peerId, feature]))
  await Promise.all([first, second].map(upgrade))
  await expect.poll(lagging).toEqual([[hostOf(last), 'notes']])
  expect(await everyMemberHas(session.chord, 'notes')).toBe(false)
  await upgrade(last)
  await expect.poll(() => everyMemberHas(session.chord, 'notes')).toBe(true)
  expect(await lagging()).toEqual([])
})

test('hosts settle beside entries of a kind that some do not know, and none of those is dropped or called absent', async () => {
  const { nodes: newer } = await testnet(3)
  const [writer] = newer
  await Promise.all(newer.map(upgrade))
  await settled(newer)
  const [notes, blocks] = [await putNotes(writer, 60), await putMany(writer, 60)]

  // With seven hosts, some that have notes are pushed out of their scopes, and have to keep them all the same.
  const invite = await writer.invite()
  const older = []
  while (older.length < 4) older.push(await node({ invite, dataDir: folder() }))
  await settled([...newer, ...older])
  await expectReadable(older[0], blocks)
  expect(await copiesOf(newer, notes)).toEqual(new Set([3]))
  expect((await writer.survey()).health.missingEntries).toBeGreaterThan(0)
  const absent = keyOf(toHex(sha256('never written')), NOTE)
  await expect(sessionOf(writer).dhash.has(absent, { what: 'it' })).rejects.toThrow(/knows no entries of kind 126/)

  // The first to be upgraded settles while the others still lag.
  const everyone = [...newer, ...older]
  for (const upgraded of [older.slice(0, 1), older.slice(1)]) {
    await Promise.all(upgraded.map(upgrade))
    await settled(everyone)
    const read = async ({ key }) => text((await sessionOf(writer).dhash.getState(key, { what: 'a note' })).state)
    expect(await Promise.all(notes.map(read))).toEqual(notes.map(({ note }) => note))
  }
  await expect.poll(() => copiesOf(everyone, notes)).toEqual(new Set([3]))
  expect(await sessionOf(writer).dhash.has(absent, { what: 'it' })).toBe(false)
})

test('an unknown phase, standing or record does not keep the rest of a batch of gossip from being learnt', async () => {
  const [listener, teller, odd, plain] = (await testnet(4)).nodes
  const records = [await recordWith(odd, { phase: 9 }), await recordWith(plain, { zone: 'attic' })]
  const unreadable = await recordWith(odd, { publicKey: Uint8Array.of(8, 99, 18, 1, 0) })
  const hosts = [odd, plain].map(hostOf)
  await Promise.all([odd.stop(), plain.stop()])
  await gossip(teller, listener, [
    { record: unreadable, standing: 0 },
    { record: records[0], standing: 0 },
    { record: records[1], standing: 9 },
  ])
  const learnt = hosts.map((host) => sessionOf(listener).memberOf(host))
  expect(learnt).toMatchObject([{ phase: 'returning' }, { zone: 'attic' }])
  // Both keep their places, and a write could be on the two of them alone.
  await expect(listener.blocks.has(ABSENT)).rejects.toMatchObject({ name: 'UnavailableError' })
})

test('nothing is called absent while a newer member has a place that this version cannot work out', async () => {
  const [listener, teller, , odd] = (await testnet(4)).nodes
  const record = await recordWith(odd, { positions: new Uint8Array(0), features: ['new-positions'] })
  const host = hostOf(odd)
  await odd.stop()
  await gossip(teller, listener, [{ record, standing: 0 }])
  await expect(listener.blocks.has(ABSENT)).rejects.toMatchObject({ name: 'UnavailableError' })
  await listener.forget(host)
  expect(await listener.blocks.has(ABSENT)).toBe(false)
})

test.each([
  [1, /runs an older Ringstore \(protocol 1, and this node speaks 2\), so it has to be upgraded/],
  [7, /runs a newer Ringstore \(protocol 7, and this node speaks 2\), so this node has to be upgraded/],
])(
  'a host that speaks protocol %i is called just that, in the log, in errors and in the status',
  async (protocol, words) => {
    const [other] = (await testnet(1)).nodes
    const [peerId, invite, notices] = [hostOf(other), await other.invite(), []]
    const member = await node({ invite, dataDir: folder(), onNotice: (notice) => notices.push(notice) })
    await inPlaceOf(other, protocol)

    await expect.poll(async () => (await member.status()).otherVersions).toEqual([{ peerId, protocol }])
    expect(notices.filter((notice) => words.test(notice))).toHaveLength(1)
    await expect(member.records.put('key', 'value')).rejects.toThrow(words)
    await expect(node({ invite, joinTimeoutMs: 3000 })).rejects.toThrow(words)
  },
)

test('a majority says "not found" only when too few hosts of another protocol are left to take a write', async () => {
  const [reader, , , ...others] = (await testnet(5)).nodes
  const peerIds = others.map(hostOf)
  await Promise.all(others.map((other) => inPlaceOf(other, 3)))
  await expect.poll(async () => (await reader.status()).otherVersions).toHaveLength(2)
  // A node that is cut off writes nobody off, however long this lasts.
  expect((await reader.status()).cutOff).toBe(true)
  await expect(reader.blocks.has(ABSENT)).rejects.toThrow(/runs a newer Ringstore/)
  await reader.forget(peerIds[0])
  await expect.poll(() => reader.blocks.has(ABSENT).catch(String)).toBe(false)
})

test('a read or write that fails in the middle of an upgrade names the version, and does not advise forgetting', async () => {
  const [member, ...others] = (await testnet(3)).nodes
  const volume = await member.volumes.create('work')
  await Promise.all(others.map((other) => inPlaceOf(other, 1)))
  await expect.poll(async () => (await member.status()).otherVersions).toHaveLength(2)
  for (const call of [() => volume.readFile('file'), () => member.records.put('key', 'value')]) {
    const message = await call().catch(String)
    expect(message).toMatch(/(another version of|an older) Ringstore.*Finish the upgrade/)
    expect(message).not.toMatch(/forget|…\w+ did not answer/)
  }
})
