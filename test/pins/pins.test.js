import { randomBytes } from 'node:crypto'
import { expect, onTestFinished, test, vi } from 'vitest'
import { bytesOf } from '../support/memory-blocks.js'
import { clientOf, sessionOf, testnet, text } from '../support/nodes.js'

const DAY_MS = 86_400_000
const storedBy = async (nodes) =>
  (await Promise.all(nodes.map((each) => each.status()))).map(({ storedBytes }) => storedBytes)

function skipAhead(durationMs) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + durationMs })
  onTestFinished(() => vi.useRealTimers())
}

test("removing one node's add leaves another's identical bytes, and then the space comes back unaided", async () => {
  const { nodes } = await testnet(4, { trashMs: 200 })
  const content = randomBytes(3 * 2 ** 20)
  const cid = await nodes[0].files.add(content, { name: 'mine' })
  await nodes[1].files.add(content, { name: 'yours' })
  const [removed] = await nodes[0].files.remove(cid)
  expect(removed).toMatchObject({ name: 'mine', state: 'removed', cid: cid.toString(), sizeBytes: content.length })
  for (const each of nodes) await each.gc()
  expect((await nodes[2].files.check(cid)).minCopies).toBeGreaterThanOrEqual(3)

  await nodes[1].stop()
  const [left] = await nodes[2].pins.list()
  await expect(nodes[2].files.remove(cid)).rejects.toThrow(left.id.slice(0, 12))
  await nodes[2].pins.remove(left.id.slice(0, 12).toUpperCase())
  await expect.poll(async () => Math.max(...(await storedBy([nodes[0], nodes[2], nodes[3]])))).toBeLessThan(5000)
  expect(await nodes[0].blocks.has(cid)).toBe(false)
})

test("gc empties only this node's trash, which stays empty, and a restore brings the copy back", async () => {
  const net = await testnet(3)
  const [a, b] = net.nodes
  const cid = await a.files.add(randomBytes(100_000))
  await a.files.remove(cid)
  expect(await a.gc()).toEqual({ blocks: 1, freedBytes: 100_032 })

  // A join and a leave make every holder compare its arcs afresh.
  const visitor = await net.add()
  await net.settled()
  await visitor.leave()
  await a.gc()
  const { repairedBytes } = await a.status()
  await b.files.restore(cid)
  expect((await a.status()).storedBytes).toBeLessThan(5000)
  await a.gc()
  await expect.poll(() => b.blocks.copies(cid)).toBe(3)
  expect((await a.status()).repairedBytes - repairedBytes).toBeGreaterThan(100_000)
})

test('a lease ends unless it is renewed, and a pin that has long ended cannot come back', async () => {
  // It takes two clocks to prove that so much time has passed.
  const [member, other] = (await testnet(2)).nodes
  const { files, pins } = member
  const [kept, dropped] = [
    await files.add('kept', { ttlMs: DAY_MS, name: 'kept' }),
    await files.add('dropped', { ttlMs: DAY_MS }),
  ]
  skipAhead(0.9 * DAY_MS)
  await pins.renew((await pins.list()).find(({ name }) => name === 'kept'))
  skipAhead(0.9 * DAY_MS)
  for (const host of [member, other]) expect(await host.gc()).toMatchObject({ blocks: 1 })
  expect([await member.blocks.has(kept), await member.blocks.has(dropped)]).toEqual([true, false])

  const expired = (await pins.list({ ended: true })).find(({ state }) => state === 'expired')
  await expect(member.blocks.put('x', { pin: expired })).rejects.toThrow('has ended')
  skipAhead(31 * DAY_MS)
  await expect(pins.restore(expired)).rejects.toThrow('more than 30 days ago')
})

test('a block sheds a pin that can no longer be restored, and keeps the others', async () => {
  const [member] = (await testnet(2)).nodes
  const pin = await member.pins.create()
  await member.blocks.put('shared', { pin })
  const cid = await member.blocks.put('shared')
  await member.pins.remove(pin)
  // The block is measured by itself, since `gc` also frees the pin's replaced version.
  const stateBytes = async () =>
    (await sessionOf(member).engine.head(`${Buffer.from(cid.multihash.digest).toString('hex')}00`)).state.length
  await expect.poll(stateBytes).toBe(64)
  await member.gc()
  expect(await stateBytes()).toBe(64)
  const [before] = await storedBy([member])
  skipAhead(61 * DAY_MS)
  await member.gc()
  expect(await storedBy([member])).toEqual([before - 32])
  expect(text(await member.blocks.get(cid))).toBe('shared')
})

test('a node that cannot be sure that a pin has ended reclaims nothing', async () => {
  const [a, b, c] = (await testnet(3)).nodes
  const cid = await a.files.add('precious')
  await a.files.remove(cid, { w: 3 })
  await Promise.all([b.stop(), c.stop()])
  await expect(a.gc()).rejects.toThrow('0 blocks were freed')
  expect(text(await a.blocks.get(cid))).toBe('precious')
  const onIncomplete = vi.fn()
  await expect(a.pins.list()).rejects.toThrow('may be incomplete')
  expect(await a.pins.list({ ended: true, onIncomplete })).toHaveLength(1)
  expect(onIncomplete).toHaveBeenCalledOnce()
})

test('blocks put with no pin go under a standing one, which is made anew once it is removed', async () => {
  const [member] = (await testnet(1)).nodes
  const [first] = await Promise.all([member.blocks.put('first'), member.blocks.put('second')])
  const [standing, ...others] = await member.pins.list()
  expect(others).toEqual([])
  await member.pins.remove(standing)
  const third = await member.blocks.put('third')
  expect(await member.gc()).toMatchObject({ blocks: 2 })
  expect([await member.blocks.has(first), await member.blocks.has(third)]).toEqual([false, true])
  await expect(member.blocks.put('x', { pin: 'ab'.repeat(32) })).rejects.toMatchObject({ name: 'NotFoundError' })
})

test('an interrupted add shows as unfinished, and running it again sends only what is missing', async () => {
  const [member] = (await testnet(3)).nodes
  const client = await clientOf(member)
  const entries = Array.from({ length: 300 }, (_, index) => ({
    type: 'file',
    path: `${index}`,
    content: randomBytes(20_000),
  }))
  async function* interrupted() {
    yield* entries.slice(0, 200)
    await expect.poll(async () => (await member.status()).storedBytes).toBeGreaterThan(200 * 20_000)
    throw new Error('The cable came out.')
  }
  await expect(client.files.addTree(interrupted(), { name: 'photos' })).rejects.toThrow('cable')
  const [unfinished] = await member.pins.list()
  expect(unfinished).toMatchObject({ name: 'photos', state: 'unfinished' })

  const before = (await client.status()).sentBytes
  const cid = await client.files.addTree(entries, { name: 'photos' })
  expect((await client.status()).sentBytes - before).toBeLessThan(1.05 * 3 * 100 * 20_000)
  expect(await member.pins.list()).toMatchObject([{ state: 'kept', cid: cid.toString() }])
  expect(entries[7].content.equals(await bytesOf(member.files.cat(`${cid}/7`)))).toBe(true)
})

test('what an interrupted add leaves goes when another of its name finishes, and a refused add leaves nothing', async () => {
  const [member] = (await testnet(1)).nodes
  async function* interrupted() {
    yield randomBytes(3 * 2 ** 20)
    await expect.poll(() => storedBy([member]).then(([bytes]) => bytes)).toBeGreaterThan(2 ** 20)
    throw new Error('The cable came out.')
  }
  await expect(member.files.add(interrupted(), { name: 'n' })).rejects.toThrow('cable')
  await expect(member.files.add(123)).rejects.toThrow('must be bytes')
  await member.files.add('tiny', { name: 'n' })
  await member.gc()
  expect(await member.pins.list()).toMatchObject([{ name: 'n', sizeBytes: 4 }])
  expect((await storedBy([member]))[0]).toBeLessThan(5000)
})

test('a node hears that another has removed its standing pin, and puts no more under it', async () => {
  const [a, b] = (await testnet(2)).nodes
  await a.blocks.put('first')
  await b.pins.remove((await b.pins.list())[0])
  let count = 0
  const pinsAfterAPut = async () => (await a.blocks.put(`later ${count++}`)) && b.pins.list()
  await expect.poll(pinsAfterAPut).toHaveLength(1)
})

test('an add whose pin is removed under it fails, and does not claim to have stored anything', async () => {
  const [member] = (await testnet(1)).nodes
  const client = await clientOf(member)
  async function* content() {
    yield 'start'
    await member.pins.remove((await member.pins.list())[0])
    yield 'end'
  }
  await expect(client.files.add(content())).rejects.toThrow('has ended')
})
