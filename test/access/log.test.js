// What stands in the access log depends only on which statements there are. These logs have no nodes behind them.
import { randomBytes } from 'node:crypto'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { extendChain, signLink, startChain } from '../../src/access/chain.ts'
import { AccessLog } from '../../src/access/log/access-log.ts'
import { openStatement, signStatement } from '../../src/access/log/statement.ts'
import { Signed } from '../../src/access/pb/access.ts'
import { keyFromSeed } from '../../src/access/signatures.ts'
import { fromHex, toHex } from '../../src/ring/hash.ts'
import { newDevice, newUser } from '../support/keys.js'
import { holds } from '../support/properties.js'

const ringKey = keyFromSeed(randomBytes(32))
const NOTHING = new Uint8Array(0)
const idsOf = (statements) => statements.map(({ id }) => fromHex(id))
let now = 0
const say = (signer, body, keeps = []) => signStatement(signer, ++now, { ...body, keeps: idsOf(keeps) })
const handOver = (key, device) =>
  device.after(extendChain(startChain(key.publicKey.raw), signLink(key, 'successor', { key: fromHex(device.user) })))

function admit(sponsor, host, device, invite) {
  const binding = { host, chain: device.chain.bytes, hostProof: NOTHING, deviceProof: NOTHING }
  return say(sponsor, { admission: { binding, ringProof: NOTHING, invite } })
}

function expelOwn(signer, device, { hosts = [], invites = [], keeps } = {}) {
  return say(signer, { expulsion: { ownDevice: device.chain.bytes, hosts, devices: [], invites } }, keeps)
}

function expelHost(admin, host, device, keeps) {
  return say(admin, { expulsion: { hosts: [host], devices: [fromHex(device.device)], invites: [] } }, keeps)
}

function logOf(statements) {
  const log = new AccessLog({ ring: toHex(ringKey.publicKey.raw), claim: undefined, open: false })
  log.add(statements, { seenAtMs: () => 0 })
  return log
}

const standings = (log, ...hosts) => hosts.map((host) => log.roster.standingOf(host))

async function founded(user = newUser()) {
  const founder = newDevice(user)
  const first = await admit(founder, 'founder', founder)
  return { founder, start: [first, await say(handOver(ringKey, founder), { succession: true }, [first])] }
}

test('nodes that hear of admissions, appointments and expulsions in any order end with one roster', async () => {
  const users = [newUser(), newUser(), newUser()]
  const { founder, start } = await founded(users[0])
  const devices = [founder, ...[0, 0, 1, 1, 2].map((user, index) => newDevice(users[user], index + 1))]
  const hostOf = (index) => (index === 0 ? 'founder' : `host ${index}`)
  const act = fc.record({
    kind: fc.constantFrom('admit', 'admit', 'appoint', 'expel', 'expel', 'secret'),
    by: fc.nat(5),
    target: fc.nat(5),
    keeps: fc.boolean(),
    knownTo: fc.nat(2),
  })
  const property = fc.asyncProperty(fc.array(act, { minLength: 6, maxLength: 14 }), async (acts) => {
    const logs = [logOf(start), logOf(start), logOf(start)]
    for (const { kind, by, target, keeps, knownTo } of acts) {
      const [signer, device, log] = [devices[by], devices[target], logs[knownTo]]
      const kept = keeps ? log.select([]) : []
      const hosts = [hostOf(target)]
      const make = {
        admit: () => admit(signer, hostOf(target), device),
        appoint: () => say(signer, { appointment: fromHex(device.user) }),
        expel: () =>
          signer.user === device.user
            ? expelOwn(signer, device, { hosts, keeps: kept })
            : expelHost(signer, hosts[0], device, kept),
        secret: () =>
          expelOwn(
            users.find(({ chain }) => chain.user === device.user),
            device,
            { hosts, keeps: kept },
          ),
      }
      log.add([await make[kind]()], { seenAtMs: () => 0 })
    }
    // As in gossip, each passes on only what stands for it, and takes only what stands with that.
    for (let round = 0; round < 8; round++)
      for (const log of logs) for (const other of logs) log.add(other.select([]), { seenAtMs: () => 0 })
    const views = logs.map((log) => ({
      members: devices.map((_, index) => log.roster.standingOf(hostOf(index)) === 'member'),
      admins: log.roster.admins.list.map((admin) => admin.users),
    }))
    expect(views).toEqual([views[0], views[0], views[0]])
  })
  await holds(property, 300)
})

test('of two devices that expel each other the senior wins, and the recovery secret outranks both', async () => {
  const user = newUser()
  const [senior, junior] = [newDevice(user, 1), newDevice(user, 2)]
  const both = [await expelOwn(junior, senior), await expelOwn(senior, junior)]
  const expelled = (log) => [senior, junior].map(({ chain }) => log.expulsionOf(chain) !== undefined)
  expect(expelled(logOf(both))).toEqual([false, true])
  expect(expelled(logOf([...both, await expelOwn(user, senior)]))).toEqual([true, false])
  await expect(expelOwn(newDevice(), senior)).rejects.toThrow('malformed')
})

test('a host that has recovered a secret keeps those that it let in, and lets in no more as its first user', async () => {
  const { founder, start } = await founded()
  const user = newUser()
  const [before, laptop, phone] = [newDevice(), newDevice(user, 1), newDevice(user, 2)]
  const invite = randomBytes(8)
  const ties = [await admit(founder, 'laptop', before), await admit(before, 'laptop', laptop)]
  const others = [await admit(laptop, 'friend', newDevice()), await admit(founder, 'other', newDevice(), invite)]
  const history = [...start, ...ties, ...others]
  const byAdmin = await expelHost(founder, 'laptop', laptop, history)
  expect(standings(logOf([...history, byAdmin]), 'laptop', 'friend')).toEqual(['expelled', 'member'])

  const dummy = newUser()
  const dummyDevice = newDevice(dummy)
  const log = logOf([...history, await expelOwn(phone, laptop, { keeps: history })])
  const afterwards = [
    await admit(before, 'dummy', dummyDevice),
    await expelOwn(dummy, dummyDevice, { hosts: ['dummy'], invites: [invite] }),
  ]
  log.add(afterwards, { seenAtMs: () => 0 })
  expect(standings(log, 'laptop', 'friend', 'other', 'dummy')).toEqual(['expelled', 'member', 'member', 'unknown'])
})

test("the holder of an old space's write token cannot expel its owner", async () => {
  const [spaceKey, owner] = [keyFromSeed(randomBytes(32)), newDevice()]
  const signer = handOver(spaceKey, owner)
  const asUser = { key: spaceKey, chain: startChain(spaceKey.publicKey.raw) }
  const chain = extendChain(asUser.chain, signLink(spaceKey, 'device', { key: fromHex(owner.device) }))
  const status = logOf([await say(signer, { succession: true }), await expelOwn(asUser, { chain })]).space(
    signer.chain.space,
  )
  expect(status.closureOf(signer.chain)).toBeUndefined()
  expect(status.shutOuts(signer.chain.users[0])).toEqual([])
})

test('a statement whose signature is not its own is refused', async () => {
  const [real, other] = [await say(newDevice(), { replicas: 1 }), await say(newDevice(), { replicas: 1 })]
  const forged = Signed.encode({ ...Signed.decode(real.bytes), signature: Signed.decode(other.bytes).signature })
  await expect(openStatement(forged, {})).rejects.toThrow('is forged')
  expect(await openStatement(real.bytes, {})).toMatchObject({ id: real.id })
})

test('the log takes 12,000 hosts, and whoever fills the rest of it can still be expelled', async () => {
  const { founder, start } = await founded()
  const device = newDevice()
  const admissions = await Promise.all(
    Array.from({ length: 12_000 }, (_, index) => admit(founder, `host ${index}`, device)),
  )
  const log = logOf([...start, ...admissions])
  expect(log.roster.hosts()).toHaveLength(12_001)

  const junk = Array.from({ length: 30_000 }, () => ({ id: 'ab'.repeat(32) }))
  const fill = async () => {
    const user = newUser()
    const statement = await expelOwn(user, newDevice(user), { keeps: junk })
    log.checkRoomFor(statement)
    log.add([statement], { seenAtMs: () => 0 })
  }
  await expect(async () => {
    for (let count = 0; count < 200; count++) await fill()
  }).rejects.toThrow('the part that clients may fill is full')
  log.add([await expelHost(founder, 'host 7', device, junk)], { seenAtMs: () => 0 })
  expect(standings(log, 'host 7', 'host 8')).toEqual(['expelled', 'member'])
})
