// The number of copies changes on real nodes, while they hear of it at different times.
import { expect, test } from 'vitest'
import { restartableRing } from '../support/insides.js'
import {
  ABSENT,
  clientOf,
  expectCopies,
  expectReadable,
  folder,
  node,
  putMany,
  sessionOf,
  testnet,
} from '../support/nodes.js'

/** What a host does when an admin's decision reaches it. */
const tell = (nodes, replicas) =>
  Promise.all(nodes.map((one) => sessionOf(one).chord.ownStatus.setWantedReplicas(replicas)))
const health = async (one) => (await one.survey()).health

test('the number of copies goes up and down, past a restart, an old invite and a client that is never told', async () => {
  const hosts = await restartableRing(3, { replicas: 1 })
  const [a, b, c] = hosts
  const client = await clientOf(a.node)
  const oldInvite = await a.node.invite()
  const blocks = await putMany(client, 20)
  await client.records.put('key', 'first')
  const expectSafe = async (copies, summary) => {
    await expect.poll(() => health(client)).toMatchObject({ state: 'safe', summary })
    await expectCopies(client, blocks, copies)
    await expectReadable(client, blocks)
    expect(await client.blocks.has(ABSENT)).toBe(false)
    expect(await client.status()).toMatchObject({ replicas: copies, changingReplicas: false })
  }
  const storedBytes = async () => (await a.node.usage()).spaces.reduce((sum, { bytes }) => sum + bytes, 0)
  await expectSafe(1, 'All data has its one copy.')
  const bytesBefore = await storedBytes()

  await tell([a.node, b.node], 3)
  await expect
    .poll(() => health(a.node))
    .toMatchObject({
      state: 'repairing',
      summary: 'The ring is changing to 3 copies: 1 host does not go by that number yet.',
    })
  expect(await a.node.status()).toMatchObject({ replicas: 3, changingReplicas: true })
  expect(await a.node.usage()).toMatchObject({ changingReplicas: true })
  await expectReadable(client, blocks)
  await tell([c.node], 3)
  await expectSafe(3, 'All data has its 3 copies.')
  expect((await storedBytes()) / bytesBefore).toBeCloseTo(1, 1)

  // It starts with the founding `replicas` option, and nobody tells it again.
  await c.stop()
  expect(await client.records.put('key', 'second')).toMatchObject({ copies: 2, degraded: false })
  await c.start()
  expect(await c.node.status()).toMatchObject({ replicas: 3, changingReplicas: false })

  const joiner = await node({ invite: oldInvite, dataDir: folder() })
  await expect.poll(() => joiner.status()).toMatchObject({ phase: 'settled', replicas: 1, changingReplicas: true })
  await expectCopies(client, blocks, 3)

  await tell([a.node, b.node, c.node, joiner], 2)
  await expectSafe(2, 'All data has its 2 copies.')
  const { value, stale } = await joiner.records.get('key', { codec: 'text' })
  expect({ value, stale }).toEqual({ value: 'second', stale: undefined })
})

test('an admin raises the number, a host that was off follows, and lowering it takes the recovery secret', async () => {
  const ring = await testnet(3, { replicas: 1 })
  const [admin, other, away] = ring.nodes
  const blocks = await putMany(other, 10)
  const secret = await admin.spaces.secret()
  await admin.spaces.forgetSecret()
  await away.stop()
  await admin.setReplicas(3)
  await ring.restart(away)
  await expectCopies(other, blocks, 3)

  await expect(admin.setReplicas(2)).rejects.toThrow('It takes the recovery secret')
  await expect(admin.setReplicas(2, { secret: await other.spaces.secret() })).rejects.toThrow('not the recovery secret')
  await admin.setReplicas(2, { secret })
  await expectCopies(other, blocks, 2)
  expect(await (await ring.add()).status()).toMatchObject({ replicas: 2 })
})

test('a number that the ring cannot have is refused, and so is any in an open ring', async () => {
  const closed = await node({ found: true, dataDir: folder() })
  for (const replicas of [0, 9, 2.5, NaN, undefined])
    await expect(closed.setReplicas(replicas)).rejects.toThrow(/from 1 to 8/)
  expect(await closed.status()).toMatchObject({ replicas: 3, changingReplicas: false })
  const open = await node({ found: true, dataDir: folder(), open: true })
  await expect(open.setReplicas(2)).rejects.toThrow(/An open ring keeps/)
})
