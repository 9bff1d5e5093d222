// A host that has lost its store still answers. That must not pass for proof that what it had never existed.
import { rmSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { indexOf } from '../storage/pages.js'
import { ABSENT, folder, node, testnet, text } from '../support/nodes.js'

const UNAVAILABLE = { name: 'UnavailableError', message: expect.stringMatching(/"losses", and acknowledge/) }
const NOT_FOUND = { name: 'NotFoundError' }
const failureOf = (promise) => promise.catch((error) => error)
const stop = (members) => Promise.all(members.map((member) => member.stop()))

async function expectState(member, state) {
  await expect.poll(async () => (await member.survey()).health.state, { interval: 200 }).toBe(state)
}

async function expectSettled(members) {
  for (const member of members)
    await expect.poll(() => member.status()).toMatchObject({ phase: 'settled', members: members.length })
}

/** A ring on disk whose hosts can be stopped, wiped and started again. */
async function ringOf(count) {
  const dataDir = folder()
  const { nodes } = await testnet(count, { dataDir, replicas: count })
  await nodes[0].records.put('k', 'old')
  await expectState(nodes[0], 'safe')
  async function restart(wiped) {
    const started = []
    for (const index of nodes.keys()) {
      if (wiped.includes(index)) rmSync(join(dataDir, `${index}`, 'store'), { recursive: true })
      const bootstrap = started.flatMap(({ libp2p }) => libp2p.getMultiaddrs().map(String))
      started.push(await node({ dataDir: join(dataDir, `${index}`), bootstrap }))
    }
    return started
  }
  return { nodes, restart }
}

test('what only two wiped hosts had is unavailable, and older states are stale, until the loss is acknowledged', async () => {
  const { nodes, restart } = await ringOf(3)
  await nodes[0].stop()
  await nodes[1].records.put('k', 'new')
  const cid = await nodes[1].blocks.put('missed')
  await stop(nodes.slice(1))
  const hosts = await restart([1, 2])
  await expectSettled(hosts)

  for (const host of hosts) expect(await failureOf(host.blocks.get(cid))).toMatchObject({ name: 'UnavailableError' })
  const [, host] = hosts
  await expectState(host, 'lost')
  await expect(host.blocks.get(cid)).rejects.toMatchObject(UNAVAILABLE)
  await expect(Array.fromAsync(host.records.list())).rejects.toMatchObject(UNAVAILABLE)
  expect(await host.records.get('k', { codec: 'text' })).toMatchObject({ value: 'old', stale: true })
  expect(text(await host.blocks.get(await host.blocks.put('writes go on')))).toBe('writes go on')

  await host.losses.acknowledge()
  await expect(host.blocks.get(cid)).rejects.toMatchObject(NOT_FOUND)
  expect((await host.records.get('k')).stale).toBeFalsy()
})

test('the only host of a ring, with its index emptied, says "not found" only once the loss is acknowledged', async () => {
  const dataDir = folder()
  const before = await node({ dataDir, found: true })
  const cid = await before.blocks.put('small')
  await before.stop()
  truncateSync(indexOf(dataDir))

  const host = await node({ dataDir })
  await expect(host.blocks.get(cid)).rejects.toMatchObject({ name: 'UnavailableError' })
  await expectSettled([host])
  await expect(host.blocks.get(cid)).rejects.toMatchObject(UNAVAILABLE)
  await host.losses.acknowledge()
  await expect(host.blocks.get(cid)).rejects.toMatchObject(NOT_FOUND)
})

test.for([2, 3])('one wiped host of %i needs no operator for reads to be proven', async (count) => {
  const { nodes, restart } = await ringOf(count)
  await stop(nodes)
  const hosts = await restart([1])
  await expectSettled(hosts)
  for (const host of hosts) {
    await expect.poll(() => failureOf(host.blocks.get(ABSENT))).toMatchObject(NOT_FOUND)
    expect((await host.records.get('k')).stale).toBeFalsy()
  }
})

test('two wiped hosts that start first do not assure the third that it missed nothing', async () => {
  const { nodes, restart } = await ringOf(3)
  await stop(nodes)
  const [, , whole] = await restart([0, 1])
  await expectState(whole, 'lost')
  await expect(whole.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'UnavailableError' })
})
