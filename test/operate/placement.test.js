import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { clientOf, expectCopies, expectReadable, folder, node, putMany, sessionOf, testnet } from '../support/nodes.js'

const MB = 1_000_000
const healthOf = async (member) => (await member.survey()).health

test('losing a whole zone loses nothing, even one that most hosts are in', async () => {
  const net = await testnet(8, { each: (index) => ({ zone: index < 7 ? ' Attic' : 'attic' }) })
  expect((await net.nodes[0].status()).zones).toMatchObject({
    hosts: { attic: 8 },
    exposed: 1,
    warning: expect.stringMatching(/one zone/),
  })
  const before = await putMany(net.nodes[0], 40, 'before')
  const survivor = await net.add({ zone: 'cellar' })
  await net.settled()
  expect((await net.nodes[3].status()).zones).toEqual({ own: 'attic', hosts: { attic: 8, cellar: 1 }, exposed: 0 })
  await expect.poll(() => healthOf(survivor)).toMatchObject({ state: 'safe', summary: 'All data has its 3 copies.' })

  const texts = Array.from({ length: 40 }, (_, index) => `after ${index}`)
  const after = await Promise.all(texts.map(async (text) => ({ text, cid: await net.nodes[1].blocks.put(text) })))
  await Promise.all(net.nodes.slice(0, 8).map((member) => member.stop()))
  await expectReadable(survivor, [...before, ...after])
  expect(await healthOf(survivor)).toMatchObject({ state: 'at-risk', summary: expect.stringMatching(/cut off/) })
})

test('a full host is skipped by writes and by repair, and takes its share again once it has room', async () => {
  const net = await testnet(5, {
    repairDelayMs: 1000,
    each: (index) => (index === 0 ? { capacityBytes: 10 * MB } : {}),
  })
  const [small, , , doomed, reader] = net.nodes
  const { peerId } = await small.status()
  const writer = await clientOf(reader)
  const pin = await writer.pins.create()
  const put = async (options) => ({
    cid: await writer.blocks.put(randomBytes(MB / 4), { everyHolder: true, ...options }),
  })
  while (!(await reader.status()).full.includes(peerId))
    await Promise.all(Array.from({ length: 8 }, () => put({ pin })))
  const blocks = await Promise.all(Array.from({ length: 30 }, () => put()))
  await expectCopies(reader, blocks, 3)

  await doomed.stop()
  await expect.poll(async () => (await reader.survey()).members.filter(({ state }) => state === 'lost')).toHaveLength(1)
  await expectCopies(reader, blocks, 3)
  await expect.poll(() => healthOf(reader)).toMatchObject({ state: 'safe' })
  expect((await small.status()).storedBytes).toBeLessThan(10 * MB)

  await writer.pins.remove(pin)
  for (const member of net.nodes) if (member !== doomed) await member.gc()
  await expect.poll(async () => (await reader.status()).full).toEqual([])
  const { share } = (await reader.survey()).members.find((member) => member.peerId === peerId)
  await expect.poll(async () => (await small.status()).storedBytes).toBeGreaterThan((share * 30 * MB) / 12)
  await expectCopies(reader, blocks, 3)
})

test('a full ring refuses writes with the cause, and says so, while reads and removals go on', async () => {
  const { nodes } = await testnet(3, { each: () => ({ capacityBytes: 10 * MB }) })
  const writers = await Promise.all(nodes.map(clientOf))
  await writers[0].records.put('key', 'value')
  const cid = await writers[0].files.add(randomBytes(3 * MB))
  const results = await Promise.allSettled(
    writers.flatMap(({ blocks }) =>
      Array.from({ length: 60 }, (_, index) => blocks.put(randomBytes(index % 2 ? 300 : 200_000))),
    ),
  )
  const reasons = results.flatMap(({ reason }) => reason ?? [])
  expect(reasons.length).toBeGreaterThan(40)
  for (const reason of reasons)
    expect(reason).toMatchObject({ name: 'QuotaExceededError', message: expect.stringMatching(/capacity/) })
  for (const member of nodes) expect((await member.status()).storedBytes).toBeLessThan(10 * MB)
  await expect
    .poll(() => healthOf(nodes[0]))
    .toMatchObject({ state: 'at-risk', summary: expect.stringMatching(/3 hosts are full/) })

  expect(Buffer.concat(await Array.fromAsync(writers[1].files.cat(cid)))).toHaveLength(3 * MB)
  await writers[1].records.delete('key')
  await writers[0].files.remove(cid)
  for (const member of nodes) await member.gc()
  await writers[2].files.add(randomBytes(MB))
})

test('a host that restarts with less capacity than it holds is full at once, and missing copies are named', async () => {
  const dataDir = folder()
  const first = await node({ dataDir, found: true, replicas: 2 })
  await first.files.add(randomBytes(12 * MB))
  await first.stop()
  const again = await node({ dataDir, capacityBytes: 10 * MB })
  await expect.poll(async () => (await again.status()).full).toHaveLength(1)

  await node({ dataDir: folder(), invite: await again.invite(), capacityBytes: 10 * MB })
  await expect
    .poll(() => healthOf(again))
    .toMatchObject({ state: 'at-risk', summary: expect.stringMatching(/copies are missing, and there is no room/) })
})

test('a full host that is alone in its zone is reported as the end of that safety', async () => {
  const each = (index) => (index === 0 ? { zone: 'cellar', capacityBytes: 10 * MB } : { zone: 'attic' })
  const { nodes } = await testnet(4, { each })
  await nodes[1].files.add(randomBytes(12 * MB))
  await expect
    .poll(() => healthOf(nodes[1]))
    .toMatchObject({ state: 'at-risk', summary: expect.stringMatching(/100% of new data .* one zone/) })
})

test('a survey and a trace show where data is', async () => {
  const { nodes } = await testnet(4)
  const [{ cid }] = await putMany(nodes[0], 1)
  const client = await clientOf(nodes[0])
  const { members } = await client.survey()
  expect(members.reduce((sum, { share }) => sum + share, 0)).toBeCloseTo(3)
  const { holders, path } = await client.trace({ cid })
  expect(path.at(-1)).toEqual({ peerId: holders[0], ms: expect.any(Number) })
  const hasIt = await Promise.all(
    nodes.map(async (member) => {
      const stored = await sessionOf(member).engine.head(`${Buffer.from(cid.multihash.digest).toString('hex')}00`)
      return stored ? member.libp2p.peerId.toString() : []
    }),
  )
  expect(new Set(hasIt.flat())).toEqual(new Set(holders))
})
