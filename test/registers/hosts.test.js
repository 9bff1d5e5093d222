import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Finder } from '../../src/registers/finder.ts'
import { PHASE, VOTE } from '../../src/registers/methods.ts'
import { folder, sessionOf, testnet } from '../support/nodes.js'
import { countersOn, increment } from './support.js'

const idOf = (member) => member.libp2p.peerId.toString()

/** The running members that have a seat in the newest group of the ring's one table. */
async function seated(members) {
  const pages = await Promise.all(members.map((member) => sessionOf(member).registers.voter.page('')))
  const groups = pages.flatMap(({ copies }) => copies.map(({ group }) => group)).filter((group) => !group.isDirectory)
  const { seats } = groups.toSorted((a, b) => a.recoveries - b.recoveries || a.number - b.number).at(-1)
  const holds = (member, index) =>
    seats.some(({ host, store }) => host === idOf(member) && store === pages[index].store)
  return members.filter(holds)
}

test('a counter goes on while every host that began it leaves, dies or is expelled', async () => {
  const ring = await testnet(1, { repairDelayMs: 1000 })
  const [table] = await countersOn([await ring.client()], 'counter')
  let count = 0
  const expectNext = async () => expect(await increment(table)).toBe(++count)
  await expectNext()
  for (let added = 0; added < 5; added++) await ring.add()
  await ring.settled()
  await expectNext()

  const [founder] = ring.nodes
  let running = ring.nodes
  const ways = [
    (member) => founder.expel(idOf(member)).then(() => member.stop()),
    ring.kill,
    (member) => member.leave(),
  ]
  for (const goAway of ways) {
    const member = (await seated(running)).find((each) => each !== founder)
    await goAway(member)
    await expectNext()
    running = running.filter((each) => each !== member)
    await expect.poll(() => seated(running)).toHaveLength(3)
    await ring.settled()
  }
  await founder.leave()
  await expectNext()
})

test('the small side of a partition is unavailable, and its ordinary writes go on', async () => {
  const ring = await testnet(3)
  const [alone, ...others] = ring.nodes
  const [small, large] = await countersOn([alone, others[0]], 'counter')
  await increment(small)
  ring.partition([alone])
  await expect.poll(async () => (await alone.status()).cutOff).toBe(true)
  await expect(increment(small)).rejects.toMatchObject({ name: 'UnavailableError' })
  await (await alone.tables.open('counter', { codec: 'json', w: 1 })).put('note', 'written alone')
  expect(await increment(large)).toBe(2)
  ring.heal()
  await ring.settled()
  expect(await small.transaction(async (tx) => [await tx.get('count'), await tx.get('note')])).toEqual([
    2,
    'written alone',
  ])
})

test('a host that was written off still counts in a ring of three, when it returns as another dies', async () => {
  const ring = await testnet(3, { repairDelayMs: 1000 })
  const client = await ring.client()
  const tables = await Promise.all(
    ['a', 'b', 'c', 'd', 'e', 'f'].map(async (name) => (await countersOn([client], name))[0]),
  )
  const expectAll = async (count) =>
    expect(await Promise.all(tables.map((table) => increment(table)))).toEqual(tables.map(() => count))
  await expectAll(1)
  const [first, second, third] = ring.nodes
  await ring.kill(third)
  await ring.settled()
  await expectAll(2)
  await ring.kill(second)
  await ring.restart(third)
  await expect.poll(() => first.recoverTransactions({ dryRun: true })).toMatchObject({ tables: 0, newTables: false })
})

test('a vote to end a group is not left standing when its proposer fails', async () => {
  const ring = await testnet(3)
  const [table] = await countersOn([await ring.client()], 'counter')
  await increment(table)
  const { registers, dhash } = sessionOf(ring.nodes[0])
  const { id, group, promised, vote } = (await registers.voter.page('')).copies.find((copy) => !copy.group.isDirectory)
  const ending = { ...vote, ballot: promised + 1, next: [await registers.voter.seat()] }
  const request = { id, group, phase: PHASE.accept, ballot: ending.ballot, vote: ending }
  for (const member of await dhash.parts.ring.members()) await dhash.parts.peers.call(member, VOTE, request)
  // The group of one that it names then grows again.
  await expect.poll(async () => (await registers.voter.copyOf(id)).group.number).toBe(group.number + 2)
  expect(await increment(table)).toBe(2)
})

test('a wiped host gets a new seat, and an admin recovers a group whose majority is wiped', async () => {
  const dataDir = folder()
  const ring = await testnet(3, { dataDir })
  const client = await ring.client()
  const [table, unused] = [...(await countersOn([client], 'counter')), ...(await countersOn([client], 'unused'))]
  await increment(table)
  async function wipe(...places) {
    for (const place of places) {
      await ring.nodes[place].stop()
      for (const end of ['', '-wal', '-shm'])
        rmSync(join(dataDir, `${place}`, 'store', `index.db${end}`), { force: true })
    }
    for (const place of places) await ring.restart(ring.nodes[place])
    await ring.settled()
  }

  await wipe(1)
  await expect.poll(() => seated(ring.nodes)).toHaveLength(3)
  expect(await increment(table)).toBe(2)
  await ring.settled()
  await wipe(1, 2)
  for (const each of [table, unused])
    await expect(each.transaction((tx) => tx.get('count'))).rejects.toThrow(/lost its store.*transactions --recover/)
  await table.put('ordinary', true)

  const stranded = { tables: 1, newTables: true, absent: [], wiped: [expect.anything(), expect.anything()] }
  expect(await ring.nodes[1].recoverTransactions({ dryRun: true })).toEqual(stranded)
  await expect(ring.nodes[1].recoverTransactions()).rejects.toThrow(/Only an admin/)
  expect(await ring.nodes[0].recoverTransactions()).toEqual(stranded)
  expect([await increment(table), await increment(unused)]).toEqual([3, 1])
  expect(await ring.nodes[0].recoverTransactions({ dryRun: true })).toMatchObject({ tables: 0, newTables: false })
})

test("a new table's first transaction has no other table's group looked at again", async () => {
  const ring = await testnet(1)
  const begin = async (name) => increment((await countersOn(ring.nodes, name))[0])
  for (const name of ['a', 'b', 'c']) await begin(name)
  await ring.settled()
  const looks = vi.spyOn(Finder.prototype, 'seatsFor')
  onTestFinished(() => looks.mockRestore())
  await begin('d')
  await ring.settled()
  expect(new Set(looks.mock.calls.map(([id]) => id)).size).toBe(1)
})
