// Ringstore as a guest in libp2p nodes that have the stock limits and other business.
import { once } from 'node:events'
import { generateKeyPair } from '@libp2p/crypto/keys'
import { gossipsub } from '@libp2p/gossipsub'
import { start } from '@libp2p/interface'
import { kadDHT, passthroughMapper } from '@libp2p/kad-dht'
import { defaultLogger } from '@libp2p/logger'
import { ping } from '@libp2p/ping'
import { prometheusMetrics } from '@libp2p/prometheus-metrics'
import { tcp } from '@libp2p/tcp'
import { webSockets } from '@libp2p/websockets'
import { createLibp2p } from 'libp2p'
import { register } from 'prom-client'
import { expect, test } from 'vitest'
import { ringstore } from '../../src/index.ts'
import { app, expectCopies, expectReadable, folder, putMany, testnet, text } from '../support/nodes.js'

function busyApp(init) {
  const dht = kadDHT({ clientMode: false, protocol: '/test/kad/1', peerInfoMapper: passthroughMapper })
  return app({ ping: ping(), dht, pubsub: gossipsub(), store: ringstore(init) })
}

test('members and a client work beside kad-dht and gossipsub, all joining from one address at once', async () => {
  const founder = await busyApp({ dataDir: folder(), found: true })
  const invite = await founder.services.store.invite()
  const members = await Promise.all(Array.from({ length: 9 }, () => busyApp({ invite, dataDir: folder() })))
  const client = await busyApp({ invite })
  const stores = [founder, ...members].map(({ services }) => services.store)
  await expect
    .poll(() => Promise.all(stores.map((store) => store.status())))
    .toMatchObject(stores.map(() => ({ role: 'member', members: 10, phase: 'settled' })))
  expect(await client.services.store.status()).toMatchObject({ role: 'client', peerId: client.peerId.toString() })

  const blocks = await putMany(client.services.store, 40)
  await expectCopies(stores[3], blocks, 3)
  await expectReadable(stores[7], blocks)

  const [speaker, listener] = [client.services.pubsub, founder.services.pubsub]
  listener.subscribe('news')
  await expect.poll(() => speaker.getSubscribers('news')).toHaveLength(1)
  const [[{ detail }]] = await Promise.all([once(listener, 'message'), speaker.publish('news', Buffer.from('hello'))])
  expect(text(detail.data)).toBe('hello')
  expect((await client.peerRouting.findPeer(members[4].peerId)).multiaddrs).not.toEqual([])
})

test.for([
  ['TCP', tcp, '/ip4/127.0.0.1/tcp/0'],
  ['WebSockets', webSockets, '/ip4/127.0.0.1/tcp/0/ws'],
])('a crowd at one address gets past the stock limit on new connections over %s', async ([, transport, address]) => {
  const guest = (init) =>
    app({ store: ringstore(init) }, { transports: [transport()], addresses: { listen: [address] } })
  const founder = await guest({ dataDir: folder(), found: true })
  const blocks = await putMany(founder.services.store, 3)
  const invite = await founder.services.store.invite()
  const member = await guest({ invite, dataDir: folder() })
  await expectCopies(member.services.store, blocks, 2)
  const clients = await Promise.all(Array.from({ length: 12 }, () => guest({ invite })))
  await Promise.all(clients.map(({ services }) => services.store.ready()))
  await Promise.all(clients.map(({ services }, index) => putMany(services.store, 2, `client ${index}`)))
  await Promise.all(clients.map(({ services }) => expectReadable(services.store, blocks)))
})

test('two rings share one host, and neither sees the other', async () => {
  const [[first], [second]] = [(await testnet(1)).nodes, (await testnet(1)).nodes]
  const { services } = await app({
    one: ringstore({ invite: await first.invite(), dataDir: folder() }),
    two: ringstore({ invite: await second.invite(), dataDir: folder() }),
  })
  const blocks = await putMany(services.one, 3)
  await services.two.records.put('which', 'two')
  await expectCopies(first, blocks, 2)
  expect(await services.two.blocks.has(blocks[0].cid)).toBe(false)
  expect(await first.records.get('which')).toBeUndefined()

  await services.one.stop()
  expect(text((await second.records.get('which')).value)).toBe('two')
  expect((await services.two.records.put('which', 'still two')).copies).toBe(2)
})

test.for(['member', 'client'])('a host with a %s starts, stops and starts again', async (role) => {
  const [member] = (await testnet(2)).nodes
  const init = { invite: await member.invite(), dataDir: role === 'member' ? folder() : undefined }
  const host = await app({ store: ringstore(init) })
  const { store } = host.services
  for (let round = 0; round < 3; round++) {
    await expectCopies(member, await putMany(store, 3, `round ${round}`), role === 'member' ? 3 : 2)
    await store.records.put('round', `${round}`)
    expect((await member.records.get('round')).versions.map(({ value }) => text(value))).toEqual([`${round}`])
    await host.stop()
    await expect(store.records.get('round')).rejects.toThrow('not running')
    await host.start()
  }
})

test('the service alone stops and starts again, even when it is stopped while it registers its protocols', async () => {
  const [member] = (await testnet(1)).nodes
  const host = await app({ store: ringstore({ invite: await member.invite(), dataDir: folder() }) })
  const { store } = host.services
  await store.ready()
  await store.stop()
  const firstProtocol = once(host, 'self:peer:update')
  await start(store)
  await firstProtocol
  await store.stop()
  expect(host.getProtocols().filter((name) => name.includes('ringstore'))).toEqual([])
  await start(store)
  await expectCopies(member, await putMany(store, 2), 2)
})

test("it logs through the host's logger, and counts through its metrics", async () => {
  const [member] = (await testnet(1)).nodes
  const lines = []
  const logger = {
    forComponent(name) {
      const log = defaultLogger().forComponent(name)
      return name === 'ringstore' ? Object.assign((...words) => lines.push(words.join(' ')), log) : log
    },
  }
  const metrics = prometheusMetrics({ collectDefaultMetrics: false })
  const host = await app(
    { store: ringstore({ invite: await member.invite(), dataDir: folder() }) },
    { logger, metrics },
  )
  await putMany(host.services.store, 3)
  const { ring, storedBytes } = await host.services.store.status()
  const figures = await register.metrics()
  expect(figures).toContain(`ringstore_members{ring="${ring.slice(0, 16)}"} 2\n`)
  expect(figures).toContain(`ringstore_stored_bytes{ring="${ring.slice(0, 16)}"} ${storedBytes}\n`)
  await member.stop()
  await expect.poll(() => lines.join('\n')).toContain('has stopped answering')
})

test('a host without identify is told to add it', async () => {
  const services = { store: ringstore({ dataDir: folder(), found: true }) }
  await expect(createLibp2p({ services })).rejects.toThrow(/"ringstore".*"@libp2p\/identify".*add/)
})

test('a host with no transport for any address of the invite is told what it lacks', async () => {
  const [member] = (await testnet(1)).nodes
  const notices = []
  const store = ringstore({ invite: await member.invite(), onNotice: (notice) => notices.push(notice) })
  await app({ store }, { transports: [webSockets()], addresses: {} })
  await expect
    .poll(() => notices[0])
    .toMatch(/no transport for any address in the invite, such as .*\/tcp\/.*Give this/)
})

test('a member that comes back under another peer id is told so, and its own still works', async () => {
  const privateKey = await generateKeyPair('Ed25519')
  const init = { dataDir: folder(), found: true }
  const first = await app({ store: ringstore(init) }, { privateKey })
  await first.services.store.ready()
  await first.stop()
  await expect(app({ store: ringstore(init) })).rejects.toThrow(/belongs to the member .*privateKey/)
  expect(await (await app({ store: ringstore(init) }, { privateKey })).services.store.ready()).toBe('resumed')
})
