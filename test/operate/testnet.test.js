import { describe, expect, test } from 'vitest'
import { ringIdOf } from '../../src/blocks/cid.ts'
import { BLOCK } from '../../src/blocks/kind.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { createNode } from '../../src/index.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { expectReadable, folder, putMany, sessionOf, text } from '../support/nodes.js'

const QUICK = { repairDelayMs: 300 }
const idOf = ({ libp2p }) => libp2p.peerId.toString()
const peersOf = ({ libp2p }) => libp2p.getPeers().map(String)

/** The distinct numbers of copies that the blocks have at this moment, by the hosts' own stores. */
async function copiesOn(hosts, blocks) {
  const holds = async (host, { cid }) => (await sessionOf(host).engine.head(keyOf(ringIdOf(cid), BLOCK))) !== undefined
  const counts = blocks.map(async (block) =>
    (await Promise.all(hosts.map((host) => holds(host, block)))).filter(Boolean),
  )
  return [...new Set((await Promise.all(counts)).map(({ length }) => length))]
}

describe.concurrent('a testnet', () => {
  test('has made every copy again when it has settled after a kill, with its default repair delay', async () => {
    await using net = await createTestnet(5)
    const client = await net.client()
    const blocks = await putMany(client, 60)
    const [victim, ...survivors] = net.nodes
    await net.kill(victim)
    expect(await net.settled()).toMatchObject({ state: 'safe' })
    expect(await copiesOn(survivors, blocks)).toEqual([3])
    // It is missed, as one that had said goodbye would not be.
    expect((await survivors[0].status()).lost).toEqual([idOf(victim)])
    await expect(victim.status()).rejects.toThrow('not running')
    await expectReadable(client, blocks)

    await net.restart(victim)
    await net.add()
    expect(await net.settled()).toMatchObject({ state: 'safe' })
    expect(await copiesOn(net.nodes, blocks)).toEqual([3])
  })

  test('has caught a member up on what it missed, though it was back within the repair delay', async () => {
    await using net = await createTestnet(3, { repairDelayMs: 60_000 })
    const [a, b, c] = net.nodes
    await net.kill(c)
    const blocks = await putMany(a, 10)
    // A delay this long is not waited for.
    expect(await net.settled()).toMatchObject({ state: 'at-risk' })
    await net.restart(c)
    expect(await net.settled()).toMatchObject({ state: 'safe' })
    expect(await copiesOn(net.nodes, blocks)).toEqual([3])

    net.partition([b])
    const more = await putMany(a, 10, 'more')
    net.heal()
    expect(await net.settled()).toMatchObject({ state: 'safe' })
    expect(await copiesOn(net.nodes, more)).toEqual([3])
  })

  test('keeps the sides of a partition apart, settles on each, and merges them when it heals', async () => {
    await using net = await createTestnet(5, QUICK)
    const [a, b, ...majority] = net.nodes
    const client = await net.client()
    const blocks = await putMany(client, 20)
    net.partition([a, b, client])
    expect(await net.settled()).toMatchObject({ state: 'safe' })
    expect(await copiesOn(majority, blocks)).toEqual([3])
    expect(await a.status()).toMatchObject({ cutOff: true, members: 2 })
    await expect(client.libp2p.dial(majority[0].libp2p.getMultiaddrs())).rejects.toThrow()
    expect([a, b, client].flatMap(peersOf).filter((peer) => majority.map(idOf).includes(peer))).toEqual([])

    const newcomer = await net.client()
    await client.records.put('side', 'few', { context: undefined })
    await newcomer.records.put('side', 'many', { context: undefined })
    expect((await newcomer.records.get('side')).versions).toHaveLength(1)
    net.heal()
    expect(await net.settled()).toMatchObject({ state: 'safe' })
    expect(await copiesOn(net.nodes, blocks)).toEqual([3])
    const { versions } = await a.records.get('side')
    expect(new Set(versions.map(({ value }) => text(value)))).toEqual(new Set(['few', 'many']))
  })

  test('says so when it has settled without a majority, or with data lost', async () => {
    await using net = await createTestnet(3, { ...QUICK, replicas: 1 })
    await putMany(net.nodes[0], 20)
    await net.kill(net.nodes[2])
    expect(await net.settled()).toMatchObject({ state: 'lost' })
    await net.restart(net.nodes[2])
    expect(await net.settled()).toMatchObject({ state: 'safe' })
    net.partition(...net.nodes.map((node) => [node]))
    expect(await net.settled()).toMatchObject({ state: 'at-risk', summary: expect.stringContaining('cut off') })
  })

  test('settles though full hosts have no room for the missing copies', async () => {
    await using net = await createTestnet(4, {
      ...QUICK,
      each: (index) => (index === 0 ? { capacityBytes: 10_000_000 } : {}),
    })
    await putMany(net.nodes[1], 14, 'x'.repeat(1_000_000))
    await net.kill(net.nodes[3])
    expect(await net.settled()).toMatchObject({ state: 'at-risk', summary: expect.stringContaining('full') })
  })
})

test.for(['in memory', 'on disk'])('a restarted member has its identity and its data, %s', async (where) => {
  await using net = await createTestnet(1, { dataDir: where === 'on disk' ? folder() : undefined })
  const [first] = net.nodes
  const client = await net.client()
  const blocks = await putMany(client, 3)
  const { id } = await client.spaces.create('mine')
  await net.kill(first)
  const [, again] = await Promise.all([net.restart(first), net.restart(first)])
  expect(net.nodes).toEqual([again])
  expect([idOf(again), await again.ready()]).toEqual([idOf(first), 'resumed'])
  await expectReadable(again, blocks)

  const clientAgain = await net.restart(client)
  expect(await clientAgain.status()).toMatchObject({ peerId: idOf(client), role: 'client' })
  expect(await clientAgain.spaces.list()).toMatchObject([{ id }])
})

test('`await using` stops a node, and a testnet with its clients', async () => {
  const started = []
  {
    await using net = await createTestnet(1)
    await using node = await createNode({ invite: await net.nodes[0].invite({ role: 'writer' }) })
    started.push(net.nodes[0], await net.client(), node)
  }
  expect(started.map(({ libp2p }) => libp2p.status)).toEqual(['stopped', 'stopped', 'stopped'])
})

test("a testnet's controls refuse what is not theirs to control", async () => {
  await using net = await createTestnet(1)
  await using other = await createTestnet(1)
  const [node] = net.nodes
  await expect(net.kill(other.nodes[0])).rejects.toThrow('not a node of this testnet')
  await expect(net.restart(0)).rejects.toThrow('not a node of this testnet')
  expect(() => net.partition(node)).toThrow('an array of nodes')
  expect(() => net.partition([node], [node])).toThrow('only one side')
  await expect(net.settled({ signal: AbortSignal.abort(new Error('Enough.')) })).rejects.toThrow('Enough.')
  await net.kill(node)
  await expect(net.settled()).rejects.toThrow('No node of this testnet is running')
})

test('a ring that has lost a host is at risk, and is not taken for one that is only small', async () => {
  await using ring = await createTestnet(3)
  await ring.kill(ring.nodes[2])
  await expect
    .poll(async () => (await ring.nodes[0].survey()).health)
    .toMatchObject({ state: 'at-risk', tooFewHosts: false, summary: expect.stringMatching(/^1 host is lost/) })
})

test('options that a testnet does not have, and a controller in place of its signal, are refused', async () => {
  const refused = (text) => ({ name: 'InvalidInputError', message: expect.stringContaining(text) })
  await expect(createTestnet(1, { each: () => ({ zones: 'a' }) })).rejects.toMatchObject(refused('"zones"'))
  await using ring = await createTestnet(1)
  await expect(ring.client({ role: 'guest' })).rejects.toMatchObject(refused('no options'))
  await expect(ring.settled({ signal: new AbortController() })).rejects.toMatchObject(refused('AbortSignal'))
})
