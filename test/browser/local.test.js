import { expect, test } from 'vitest'
import { testnet } from '../support/nodes.js'
import { start, users } from './support/tabs.js'

const newUser = users()

function openLocally(page, token) {
  return page.evaluate(async (given) => {
    globalThis.space = await node.spaces.open(given, { local: true })
    globalThis.rows = await space.tables.open('rows', { codec: 'text' })
    globalThis.notes = await node.volumes.create('notes', { local: true })
  }, token)
}

const keysIn = async (table) => (await Array.fromAsync(table.range())).map(({ key }) => key)

test('two tabs write with no ring, one reloads, and all of it merges when the ring is back', async () => {
  const ring = await testnet(1, { webSockets: true })
  const options = { invite: await ring.nodes[0].invite({ role: 'writer' }) }
  const token = (await ring.nodes[0].spaces.create('shared')).share({ write: true })
  const user = await newUser()
  const first = await user.tab(options)
  await openLocally(first, token)
  await ring.kill(ring.nodes[0])

  const second = await user.tab(options)
  await openLocally(second, token)
  await second.evaluate(async () => {
    const watching = rows.watch()
    await watching.next()
    globalThis.heard = (async () => {
      for await (const snapshot of watching) if (await snapshot.get('first 9')) return 'heard'
    })()
  })
  const write = (page, name) =>
    page.evaluate(async (who) => {
      for (let index = 0; index < 10; index++) await rows.put(`${who} ${index}`, 'x')
      await notes.writeFile(who, who.repeat(100_000))
      return space.records.put(who, 'offline')
    }, name)
  const receipts = await Promise.all([write(first, 'first'), write(second, 'second')])
  expect(receipts).toMatchObject([
    { copies: 0, local: true },
    { copies: 0, local: true },
  ])
  expect(await second.evaluate(() => heard)).toBe('heard')
  await second.close()

  await first.reload()
  await start(first, options)
  await openLocally(first, token)
  expect(
    await first.evaluate(async () => [
      await rows.count(),
      (await notes.readFile('second')).length,
      await space.local.status(),
    ]),
  ).toEqual([20, 600_000, { online: false, unsent: true, inStep: false }])
  const secret = await first.evaluate(() => node.spaces.secret())
  await expect(first.evaluate(() => node.signOut())).rejects.toThrow(/only in this browser/)

  const member = await ring.restart(ring.nodes[0])
  const inRing = await member.spaces.open('shared')
  const table = await inRing.tables.open('rows', { codec: 'text' })
  await table.put('ring', 'meanwhile')
  await first.evaluate(() => Promise.all([space.synced(), notes.synced()]))
  expect(await keysIn(table)).toHaveLength(21)
  expect((await inRing.records.get('second', { codec: 'text' })).value).toBe('offline')
  expect(await first.evaluate(() => rows.get('ring'))).toBe('meanwhile')
  const other = await ring.client()
  await other.spaces.recover(secret)
  expect(await (await other.volumes.open('notes')).readFile('first', 'utf8')).toHaveLength(500_000)

  const replicas = async () =>
    (await first.evaluate(() => indexedDB.databases())).filter(({ name }) => name.startsWith('local '))
  expect(await replicas()).toHaveLength(1)
  await first.evaluate(() => node.signOut())
  await expect.poll(replicas).toEqual([])
})
