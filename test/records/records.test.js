import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { clientOf, folder, node, testnet, text } from '../support/nodes.js'

const JSON_VALUES = { codec: 'json' }
const valuesOf = async (reader, key, options) =>
  (await reader.records.get(key, options))?.versions.map(({ value }) => text(value)).sort()

test('a record is written, replaced and deleted, and an empty value is a value', async () => {
  const [a, b, c] = (await testnet(4)).nodes
  const key = '\ufeffключ/🙂 \n'
  expect(await a.records.get(key)).toBeUndefined()
  expect(await a.records.put(key, 'one')).toMatchObject({ copies: 2, degraded: false })
  await b.records.put(key, '')
  expect(await c.records.get(key)).toMatchObject({ value: new Uint8Array(0), versions: [{ value: new Uint8Array(0) }] })
  expect((await Array.fromAsync(c.records.list())).map((found) => found.key)).toEqual([key])
  await c.records.delete(key)
  expect(await a.records.get(key)).toBeUndefined()
  await a.records.put(key, { n: 1 }, JSON_VALUES)
  expect((await b.records.get(key, JSON_VALUES)).value).toEqual({ n: 1 })
})

test('writes that did not see each other are both kept, and every reader picks the same one', async () => {
  const { nodes } = await testnet(4)
  const { context } = await nodes[0].records.put('k', 'base')
  await nodes[1].records.put('k', 'left', { context })
  await nodes[2].records.put('k', 'right', { context })
  await nodes[3].records.delete('k', { context })
  const states = await Promise.all(nodes.map((each) => each.records.get('k')))
  expect(new Set(states.map(({ value }) => text(value))).size).toBe(1)
  expect(await valuesOf(nodes[3], 'k')).toEqual(['left', 'right'])
  await nodes[0].records.put('k', 'merged', { context: states[0].context })
  expect(await valuesOf(nodes[1], 'k')).toEqual(['merged'])
})

test('100 interleaved rounds of two clients leave at most 2 versions', async () => {
  const [member] = (await testnet(3)).nodes
  const clients = await Promise.all([clientOf(member), clientOf(member)])
  await member.records.put('k', 'start')
  const contexts = await Promise.all(clients.map(async ({ records }) => (await records.get('k')).context))
  const counts = new Set()
  for (let turn = 0; turn < 200; turn++) {
    const { records } = clients[turn % 2]
    await records.put('k', `turn ${turn}`, { context: contexts[turn % 2] })
    const state = await records.get('k')
    contexts[turn % 2] = state.context
    counts.add(state.versions.length)
  }
  expect(Math.max(...counts)).toBe(2)
  expect(contexts[0].length).toBeLessThan(200)
})

test('20 concurrent updates that each add to a set lose none', async () => {
  const { nodes } = await testnet(4)
  const adding = (item) => (sets) => [...new Set([...sets.flat(), item])]
  await Promise.all(
    Array.from({ length: 20 }, (_, item) => nodes[item % 4].records.update('set', adding(item), JSON_VALUES)),
  )
  await nodes[0].records.update('set', adding(20), JSON_VALUES)
  const { versions } = await nodes[1].records.get('set', JSON_VALUES)
  expect(versions.map(({ value }) => value.length)).toEqual([21])
})

test("one node's concurrent updates take turns, and one that fails or is aborted holds up no other", async () => {
  const [member] = (await testnet(1)).nodes
  const add = (item, signal) =>
    member.records.update('set', (sets) => [...sets.flat(), item], { ...JSON_VALUES, signal })
  const abort = new AbortController()
  const calls = [
    add('a'),
    member.records.update('set', () => Promise.reject(new Error('no'))),
    add('b', abort.signal),
    add('c'),
  ]
  abort.abort()
  expect((await Promise.allSettled(calls)).map(({ status }) => status === 'fulfilled')).toEqual([
    true,
    false,
    false,
    true,
  ])
  expect((await member.records.get('set', JSON_VALUES)).versions).toMatchObject([{ value: ['a', 'c'] }])
})

test('with ten writers on one key while a node leaves, there are never more than ten versions', async () => {
  const { nodes } = await testnet(5)
  let most = 0
  const count = (values) => `${(most = Math.max(most, values.length))}`
  const writers = Array.from({ length: 10 }, async (_, index) => {
    for (let round = 0; round < 12; round++) await nodes[index % 4].records.update('busy', count)
  })
  await Promise.all([...writers, nodes[4].leave()])
  expect(most).toBeGreaterThan(1)
  expect(most).toBeLessThanOrEqual(10)
})

test('a deleted key stays deleted when a stale holder returns', async () => {
  const [a, b] = (await testnet(2)).nodes
  const dataDir = folder()
  const stale = await node({ dataDir, invite: await a.invite() })
  await a.records.put('k', 'old', { w: 3 })
  await stale.stop()
  await a.records.delete('k')

  const back = await node({ dataDir })
  expect(await back.records.get('k')).toBeUndefined()
  expect(await back.records.get('k', { r: 3 })).toBeUndefined()
  // Once the read has repaired it, its own copy says the same.
  await expect.poll(() => back.records.get('k', { r: 1 })).toBeUndefined()
  expect(await Array.fromAsync(b.records.list())).toEqual([])
})

test('a write through a wiped node that kept its identity survives', async () => {
  const [a] = (await testnet(2)).nodes
  const [dataDir, invite] = [folder(), await a.invite()]
  const before = await node({ dataDir, invite })
  const { context } = await before.records.put('k', 'first')
  for (const value of ['second', 'third']) await before.records.put('k', value)
  await before.stop()
  rmSync(join(dataDir, 'store'), { recursive: true })

  await (await node({ dataDir, invite })).records.put('k', 'after the wipe', { context })
  expect(await valuesOf(a, 'k')).toEqual(['after the wipe', 'third'])
})

test('with clocks an hour apart, the later write in causal order wins', async () => {
  const [a, b] = (await testnet(3)).nodes
  await a.records.put('k', 'earlier, by a fast clock')
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() - 3_600_000 })
  onTestFinished(() => vi.useRealTimers())
  await b.records.put('k', 'later, by a slow clock')
  expect(await valuesOf(a, 'k')).toEqual(['later, by a slow clock'])
})

test("a record outlasts its author and a year's timers, and only one with a lifetime expires", async () => {
  const [member, other] = (await testnet(3)).nodes
  const author = await clientOf(member)
  await author.records.put('lasting', 'yes')
  await author.records.put('fleeting', 'no', { ttlMs: 60_000 })
  await author.stop()
  expect(await valuesOf(other, 'fleeting')).toEqual(['no'])
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 365 * 86_400_000 })
  onTestFinished(() => vi.useRealTimers())
  expect(await valuesOf(other, 'lasting')).toEqual(['yes'])
  expect(await other.records.get('fleeting')).toBeUndefined()
})

test('r and w are set per call, and a write that is tried again is still one version', async () => {
  const [a, b, c] = (await testnet(3)).nodes
  const { context } = await a.records.put('k', 'base', { w: 3 })
  await Promise.all([b.stop(), c.stop()])
  await expect(a.records.put('k', 'next', { context })).rejects.toMatchObject({
    name: 'UnavailableError',
    needed: 2,
    answered: 1,
  })
  expect(await a.records.put('k', 'next', { context, w: 1 })).toMatchObject({ copies: 1, degraded: true })
  expect(await valuesOf(a, 'k')).toEqual(['next'])
  await expect(a.records.get('k', { r: 2 })).rejects.toMatchObject({ name: 'UnavailableError', needed: 2, answered: 1 })
  await expect(a.records.get('never written')).rejects.toMatchObject({ name: 'UnavailableError' })
})

test('list gives each key with the prefix once and in order, and owns up when it may be incomplete', async () => {
  const { nodes } = await testnet(5)
  const { records } = await clientOf(nodes[0])
  const keys = Array.from({ length: 500 }, () => records.uniqueKey('log/'))
  await Promise.all([...keys, 'lo', 'log0'].map((key) => records.put(key, key)))
  await records.delete(keys.pop())
  const listed = async () =>
    (await Array.fromAsync(records.list({ prefix: 'log/', codec: 'text' }))).map(({ key, value }) =>
      key === value ? key : '',
    )
  expect(await listed()).toEqual(keys)
  await nodes[1].stop()
  expect(await listed()).toEqual(keys)
  await nodes[2].stop()
  await expect(listed()).rejects.toThrow('may be incomplete')
})

test('bad keys, values, contexts and quorums are refused with the cause, and change nothing', async () => {
  const [{ records }] = (await testnet(1)).nodes
  const { context } = await records.put('other', 'x')
  const refusals = [
    [() => records.put('', 'x'), 'cannot be empty'],
    [() => records.put('é'.repeat(1025), 'x'), '2048 bytes'],
    [() => records.put('\ud800', 'x'), 'Unicode text'],
    [() => records.put('k', new Uint8Array(2 ** 20 + 1)), '1048576 bytes'],
    [() => records.put('k', { an: 'object' }), "codec: 'json'"],
    [() => records.put('k', 'x', { context }), 'another key'],
    [() => records.put('other', 'y', { context: context.slice(0, -3) }), 'damaged'],
    [() => records.put('k', 'x', { ttlMs: -1 }), 'above zero'],
    [() => records.put('k', 'x', { w: 4 }), 'from 1 to 3'],
    [() => records.get('other', { r: 0 }), 'from 1 to 3'],
    [() => records.get('other', JSON_VALUES), 'does not fit the codec'],
    [() => records.update('other', () => {}), 'no value to write'],
  ]
  for (const [call, cause] of refusals) await expect(call()).rejects.toThrow(cause)
  expect(await Array.fromAsync(records.list({ codec: 'text' }))).toMatchObject([{ key: 'other', value: 'x' }])
  await records.put('é'.repeat(1024), new Uint8Array(2 ** 20))
})

test('puts with no context replace each other, whichever node makes them and however large they are', async () => {
  const { nodes } = await testnet(5)
  for (let turn = 0; turn < 24; turn++) {
    const value = `${turn}`.padEnd(turn % 5 === 0 ? 100_000 : 0)
    await nodes[Math.floor(turn / 2) % 5].records.put('k', value)
    expect(await valuesOf(nodes[turn % 5], 'k')).toEqual([value])
  }
  // Two actors for each node at most.
  expect((await nodes[0].records.get('k')).context.length).toBeLessThan(500)
})

test('a write that asks for more copies than the ring has members fails', async () => {
  const [only] = (await testnet(1)).nodes
  await expect(only.records.put('k', 'v', { w: 2 })).rejects.toMatchObject({ needed: 2, answered: 1 })
})

test('a stale tombstone on the only host in reach is no proof that a key is absent', async () => {
  const [a, b] = (await testnet(2)).nodes
  const dataDir = folder()
  const stale = await node({ dataDir, invite: await a.invite() })
  await a.records.delete('k', { w: 3 })
  await stale.stop()
  await a.records.put('k', 'written since')
  await Promise.all([a.stop(), b.stop()])
  await expect((await node({ dataDir })).records.get('k')).rejects.toMatchObject({ name: 'UnavailableError' })
})

test('a list fetches each copy once, however unevenly the pages fill', async () => {
  const { nodes } = await testnet(6)
  const { records } = await clientOf(nodes[0])
  for (let index = 0; index < 12; index++) await records.put(`${index}`, new Uint8Array(600_000), { w: 3 })
  const sent = async () =>
    (await Promise.all(nodes.map((each) => each.status()))).reduce((sum, { sentBytes }) => sum + sentBytes, 0)
  const before = await sent()
  expect(await Array.fromAsync(records.list())).toHaveLength(12)
  expect((await sent()) - before).toBeLessThan(4 * 12 * 600_000)
})
