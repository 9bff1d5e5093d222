// Each node is given a small limit of connections, so that a dozen clients do what a thousand would.
import { expect, onTestFinished, test } from 'vitest'
import { ringstore } from '../../src/index.ts'
import { app, folder, node, testnet, text } from '../support/nodes.js'

const LIMIT = 8

async function crowdedMember() {
  const [member] = (await testnet(1)).nodes
  member.libp2p.services.store.components.connectionManager.setMaxConnections(LIMIT)
  return member
}

/** Clients that have each written once. There are more of them than the member has room for. */
async function crowd(store) {
  const invite = await store.invite({ role: 'writer' })
  const clients = []
  while (clients.length < LIMIT + 2) {
    const client = await node({ invite, listen: [] })
    await client.records.put(`key ${clients.length}`, 'value')
    clients.push(client)
  }
  return clients
}

test('idle clients give way to a new member, and come back by themselves', async () => {
  const member = await crowdedMember()
  const clients = await crowd(member)
  await expect
    .poll(async () => (await member.status()).connections)
    .toEqual({ open: 7, limit: 8, busy: 0, nearLimit: false })
  const away = clients.filter(({ libp2p }) => libp2p.getConnections().length === 0)
  expect(away.length).toBeGreaterThanOrEqual(3)

  const joiner = await node({ invite: await member.invite(), dataDir: folder() })
  await expect.poll(async () => (await joiner.status()).phase).toBe('settled')
  for (const client of away) expect((await client.status()).lost).toEqual([])
  expect(text((await away[0].records.get('key 5')).value)).toBe('value')
})

test('when every client is watching, they take turns, each hears of a change, and the member says that it is near its limit', async () => {
  const member = await crowdedMember()
  await member.records.put('watched', 'first')
  const invite = await member.invite({ role: 'writer' })
  const stopping = new AbortController()
  onTestFinished(() => stopping.abort())
  const heard = []
  async function watch(client, index) {
    for await (const { value } of client.records.watch('watched', { signal: stopping.signal }))
      heard[index] = text(value)
  }
  for (let index = 0; index < LIMIT + 1; index++) {
    watch(await node({ invite, listen: [] }), index).catch((error) => (heard[index] = error))
    await expect.poll(() => heard[index]).toBe('first')
  }
  await expect.poll(async () => (await member.status()).connections.nearLimit).toBe(true)
  await member.records.put('watched', 'second')
  await expect.poll(() => heard).toEqual(heard.map(() => 'second'))
})

test("embedded, idle clients give way to the application's peers, whose connections and limit are left alone", async () => {
  const host = await app(
    { store: ringstore({ found: true, dataDir: folder() }) },
    { connectionManager: { maxConnections: LIMIT, inboundConnectionThreshold: 100 } },
  )
  const { store } = host.services
  await host.handle('/chat', () => {})
  // The oldest connections are a stranger's, and those of two clients that the application has a use for.
  const invite = await store.invite({ role: 'writer' })
  const [stranger, chatting, tagged] = [
    await app(),
    await node({ invite, listen: [] }),
    await node({ invite, listen: [] }),
  ]
  await stranger.dial(host.getMultiaddrs())
  await chatting.libp2p.getConnections()[0].newStream('/chat')
  await host.peerStore.merge(tagged.libp2p.peerId, { tags: { friend: { value: 10 } } })
  const kept = [stranger, chatting.libp2p, tagged.libp2p].flatMap((peer) => peer.getConnections())

  await crowd(store)
  for (let count = 0; count < 2; count++) {
    await expect.poll(() => host.getConnections().length).toBeLessThan(LIMIT)
    const connection = await (await app()).dial(host.getMultiaddrs())
    await connection.newStream('/chat')
    kept.push(connection)
  }
  expect(kept.map(({ status }) => status)).toEqual(Array.from({ length: 5 }, () => 'open'))
  expect(store.components.connectionManager.getMaxConnections()).toBe(LIMIT)
})
