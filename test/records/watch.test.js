import { expect, onTestFinished, test } from 'vitest'
import { clientOf, folder, node, testnet } from '../support/nodes.js'

/** Returns a function that gives the next value of a watch. */
function watching({ records }, key) {
  const stop = new AbortController()
  onTestFinished(() => stop.abort())
  const states = records.watch(key, { codec: 'text', signal: stop.signal })[Symbol.asyncIterator]()
  return async () => (await states.next()).value?.value
}

test('a watch gives the present state, then each write, expiry and deletion', async () => {
  const [member, writer] = (await testnet(4)).nodes
  const next = watching(await clientOf(member), 'k')
  expect(await next()).toBeUndefined()
  for (const value of ['one', 'two'])
    expect((await Promise.all([next(), writer.records.put('k', value)]))[0]).toBe(value)
  expect((await Promise.all([next(), writer.records.delete('k')]))[0]).toBeUndefined()
  await writer.records.put('k', 'lasting')
  expect(await next()).toBe('lasting')
  await writer.records.put('k', 'fleeting', { ttlMs: 300 })
  // A watch may skip a state.
  expect((await next()) && (await next())).toBeUndefined()
})

test('a slow watcher is sent nothing while it does not read, and then comes to the newest state', async () => {
  const [member] = (await testnet(1)).nodes
  const next = watching(await clientOf(member), 'k')
  await next()
  await Promise.all([next(), member.records.put('k', 'first')])
  const before = (await member.status()).sentBytes
  for (let round = 0; round < 50; round++) await member.records.put('k', `${round}`.padEnd(10_000))
  expect((await member.status()).sentBytes - before).toBeLessThan(30_000)
  while ((await next()).trim() !== '49');
})

test('a watch outlasts every holder that it began with', async () => {
  const net = await testnet(3, { repairDelayMs: 300 })
  const next = watching(await clientOf(net.nodes[0]), 'k')
  await net.nodes[0].records.put('k', 'start')
  expect(await next()).toBe('start')
  for (const [index, original] of net.nodes.slice().entries()) {
    const heard = next()
    const heir = await net.add()
    await net.settled()
    await original.stop()
    await heir.records.put('k', `after ${index}`)
    expect(await heard).toBe(`after ${index}`)
  }
})

test('a watch survives a reconnect, and ends when its own node stops', async () => {
  const dataDir = folder()
  const member = await node({ dataDir, found: true })
  const client = await clientOf(member)
  const next = watching(client, 'k')
  await next()
  const heard = next()
  await member.stop()
  await (await node({ dataDir })).records.put('k', 'back')
  expect(await heard).toBe('back')
  await Promise.all([expect(next()).rejects.toThrow('not running'), client.stop()])
})

test('a thousand watches on one host all hear of their writes', async () => {
  const [member] = (await testnet(1)).nodes
  const client = await clientOf(member)
  const keys = Array.from({ length: 1000 }, (_, index) => `key ${index}`)
  const nexts = keys.map((key) => watching(client, key))
  await Promise.all(nexts.map((next) => next()))
  const heard = Promise.all(nexts.map((next) => next()))
  await Promise.all(keys.map((key) => member.records.put(key, key)))
  expect(await heard).toEqual(keys)
})
