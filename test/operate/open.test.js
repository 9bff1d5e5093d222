import { randomBytes } from 'node:crypto'
import { expect, onTestFinished, test, vi } from 'vitest'
import { DAY_MS } from '../../src/limits.ts'
import { WHOLE_RING } from '../../src/ring/id.ts'
import { clientOf, folder, node, sessionOf, testnet, text, withSecret } from '../support/nodes.js'

const KB = 1000
const membersOf = async (member) => (await member.status()).members

test('every write says how long it is kept, and only what its owner renews outlasts that', async () => {
  const { nodes } = await testnet(3, { open: true })
  const [owner, absentee] = [await withSecret(await clientOf(nodes[0])), await clientOf(nodes[1])]
  const lease = { leaseEndsAtMs: expect.closeTo(Date.now() + 30 * DAY_MS, -6) }
  const receipts = []
  const onReceipt = (receipt) => receipts.push(receipt)
  const [kept, dropped] = [
    await owner.files.add('kept', { onReceipt }),
    await absentee.files.add('dropped', { onReceipt }),
  ]
  const space = await owner.spaces.create('mine')
  const volume = await owner.volumes.create('files')
  await space.records.put('gone', 'x')
  receipts.push(await space.records.put('key', 'value'), await space.records.delete('gone'))
  receipts.push(await volume.writeFile('doc', 'text'.repeat(2000)), await owner.records.put('shared', 'value'))
  expect(receipts).toMatchObject(receipts.map(() => lease))
  // A stranger has no say over another's pins.
  await expect(absentee.files.remove(kept)).rejects.toMatchObject({ name: 'NotFoundError' })

  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true, now: Date.now() })
  onTestFinished(() => void vi.useRealTimers())
  async function pass(days) {
    vi.setSystemTime(Date.now() + days * DAY_MS)
    for (const member of nodes) {
      await sessionOf(member).clock.synced()
      const { holdings } = sessionOf(member).replicator
      for (const { key } of await holdings.list(WHOLE_RING, undefined, 1000)) await holdings.scrub(key)
    }
    for (const member of nodes) await member.gc()
  }
  await pass(29)
  expect(text(await owner.blocks.get(dropped))).toBe('dropped')
  for (let month = 0; month < 2; month++) {
    expect((await owner.renewLeases()).renewed).toBeGreaterThan(4)
    await pass(29)
  }

  const newcomer = await node({
    invite: await nodes[2].invite({ role: 'writer' }),
    secret: await owner.spaces.secret(),
  })
  expect(text(await newcomer.blocks.get(kept))).toBe('kept')
  const { records } = await newcomer.spaces.open('mine')
  expect(await Array.fromAsync(records.list({ codec: 'text' }))).toMatchObject([
    { key: 'key', versions: [{ value: 'value' }] },
  ])
  expect(await (await newcomer.volumes.open('files')).readFile('doc', 'utf8')).toHaveLength(8000)
  expect(await newcomer.blocks.has(dropped)).toBe(false)
  expect(await newcomer.records.get('shared')).toBeUndefined()

  await pass(4)
  for (const member of nodes) expect(await member.status()).toMatchObject({ entries: 0 })
})

test('an address may store only its quota, of which each host allows less as the ring grows', async () => {
  const net = await testnet(3, { open: true, addressQuotaBytes: 1000 * KB })
  const [first, second] = [await clientOf(net.nodes[0]), await clientOf(net.nodes[0])]
  await first.files.add(randomBytes(900 * KB))
  await expect(second.files.add(randomBytes(200 * KB))).rejects.toMatchObject({
    name: 'QuotaExceededError',
    message: expect.stringMatching(/open ring's quota for each address, 1 MB/),
  })
  await expect(net.nodes[0].blocks.put(randomBytes(200 * KB), { w: 1 })).rejects.toThrow(/quota for each address/)
  const shares = () => net.nodes.reduce((sum, member) => sum + sessionOf(member).replicator.holdings.quotas.share, 0)
  for (let more = 0; more < 5; more++) await net.add()
  await net.settled()
  await expect.poll(shares).toBeCloseTo(3)

  const places = net.nodes.flatMap((member) => sessionOf(member).chord.self.positions.map(({ id }) => id.slice(0, 32)))
  expect(new Set(places).size).toBeLessThanOrEqual(64)
  await expect(net.add()).rejects.toThrow(/8 hosts at one address/)
  expect(await membersOf(net.nodes[0])).toBe(8)
})

test('leases are renewed as far as can be while too many hosts are down to list everything', async () => {
  const { nodes } = await testnet(5, { open: true })
  const [owner] = nodes
  const { records } = await owner.spaces.create('mine')
  await records.put('key', 'value', { w: 3 })
  await Promise.all(nodes.slice(3).map((member) => member.stop()))
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true, now: Date.now() + 20 * DAY_MS })
  onTestFinished(() => void vi.useRealTimers())
  const { context } = await records.get('key')
  await expect(owner.renewLeases()).rejects.toMatchObject({ name: 'UnavailableError' })
  expect((await records.get('key')).context).not.toBe(context)
})

test('copies go to distinct networks, and a host that is not at the address it claims is not taken in', async () => {
  const at = (ip, options) => node({ dataDir: folder(), listen: [`/ip4/${ip}/tcp/0`], ...options })
  const founder = await at('127.0.1.1', { found: true, open: true })
  const invite = await founder.invite()
  const members = [founder]
  for (const ip of ['127.0.1.2', '127.0.1.3', '127.0.2.1', '127.0.3.1']) members.push(await at(ip, { invite }))
  await at('127.0.4.1', { invite, announce: ['/ip4/127.0.5.1/tcp/9'] })
  await expect
    .poll(() => Promise.all(members.map((member) => member.status())))
    .toMatchObject(members.map(() => ({ members: 5, phase: 'settled' })))

  const { members: seen } = await founder.survey()
  const shares = Object.values(Object.groupBy(seen, ({ zone }) => zone)).map((hosts) =>
    hosts.reduce((sum, { share }) => sum + share, 0),
  )
  expect(shares).toEqual([expect.closeTo(1), expect.closeTo(1), expect.closeTo(1)])
  await expect(at('127.0.6.1', { invite, zone: 'mine' })).rejects.toThrow(/network is its zone/)
  await expect(founder.invites.list()).rejects.toThrow(/Anyone can join/)
})
