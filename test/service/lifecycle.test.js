import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { multiaddr } from '@multiformats/multiaddr'
import { expect, onTestFinished, test } from 'vitest'
import { formatInvite, parseInvite } from '../../src/access/invite.ts'
import { createNode, ringstore } from '../../src/index.ts'
import { app, clientOf, expectCopies, expectReadable, folder, node, putMany, testnet } from '../support/nodes.js'

/** An invite whose addresses have all gone stale. */
async function staleInvite(member, options) {
  const addresses = [multiaddr('/ip4/127.0.0.1/tcp/1').bytes]
  return formatInvite({ ...parseInvite(await member.invite(options)), addresses })
}

test('a node founds a ring only when told to, and only with a disk', async () => {
  await expect(createNode({ dataDir: folder() })).rejects.toThrow('belongs to no ring')
  await expect(createNode({ found: true })).rejects.toThrow('takes a dataDir')
})

test('a restart keeps the identity, the port and the data, and fetches nothing', async () => {
  // With three hosts each holds everything. A fourth could stand in for a busy holder, and later hand that copy back.
  const { nodes } = await testnet(2)
  const dataDir = folder()
  const first = await node({ dataDir, invite: await nodes[0].invite() })
  expect(await first.ready()).toBe('joined')
  await expect.poll(async () => (await first.status()).phase).toBe('settled')
  const blocks = await putMany(first, 50)
  const { addresses, storedBytes } = await first.status()
  await first.stop()

  const again = await node({ dataDir })
  expect(await again.ready()).toBe('resumed')
  await expect.poll(async () => (await nodes[0].status()).members).toBe(3)
  await expectReadable(again, blocks)
  expect(await again.status()).toMatchObject({ addresses, storedBytes, repairedBytes: 0 })
})

test('a whole ring restarts, and its first node is ready before the others are', async () => {
  const dataDir = folder()
  const net = await testnet(4, { dataDir })
  const blocks = await putMany(net.nodes[0], 50)
  await net.stop()
  const first = await node({ dataDir: join(dataDir, '0') })
  await expect.poll(async () => (await first.status()).cutOff).toBe(true)
  for (const name of ['1', '2', '3']) await node({ dataDir: join(dataDir, name) })
  await expect.poll(() => first.status()).toMatchObject({ members: 4, cutOff: false, lost: [] })
  await expectCopies(first, blocks, 3)
})

test('writes made while a node is down can be read through it as it returns, and their hints come home', async () => {
  // Only one host can stand in. A second might do so for a busy holder, and would keep that copy while the node is down.
  const { nodes } = await testnet(3)
  const dataDir = folder()
  await (await node({ dataDir, invite: await nodes[0].invite() })).stop()
  const blocks = await putMany(nodes[0], 100)
  await expectCopies(nodes[0], blocks, 3)

  const back = await node({ dataDir })
  await expectReadable(back, blocks)
  await expect.poll(async () => (await back.status()).phase).toBe('settled')
  await expectCopies(nodes[0], blocks, 3)
  expect((await back.status()).storedBytes).toBeGreaterThan(0)
})

test('a node that restarts on a new address is found there', async () => {
  const { nodes } = await testnet(2)
  const dataDir = folder()
  await (await node({ dataDir, invite: await nodes[0].invite() })).stop()
  await node({ dataDir, listen: ['/ip4/127.0.0.2/tcp/0/ws'] })
  await expect.poll(async () => (await nodes[0].status()).members).toBe(3)
  const client = await clientOf(nodes[1])
  await expectCopies(client, await putMany(client, 5), 3)
})

test('a wiped node that kept its identity fetches its share again', async () => {
  const { nodes } = await testnet(2)
  const dataDir = folder()
  const invite = await nodes[0].invite()
  const before = await node({ dataDir, invite })
  const blocks = await putMany(before, 40)
  const { peerId } = await before.status()
  await before.stop()
  rmSync(join(dataDir, 'store'), { recursive: true })

  const after = await node({ dataDir, invite })
  await expectReadable(after, blocks)
  await expect.poll(() => after.status()).toMatchObject({ peerId, phase: 'settled', members: 3 })
  await expectCopies(after, blocks, 3)
})

test('a joiner that reaches nobody says so, and never founds a ring of its own', async () => {
  const { nodes } = await testnet(1)
  const dataDir = folder()
  const notices = []
  const invite = await staleInvite(nodes[0])
  const failure = { name: 'UnavailableError', message: expect.stringContaining('/ip4/127.0.0.1/tcp/1') }
  const waiting = app({ store: ringstore({ dataDir, invite, onNotice: (notice) => notices.push(notice) }) })
  await expect.poll(() => notices.join()).toMatch(/No member of the ring answered.*Still trying/)
  await (await waiting).stop()
  await expect(node({ dataDir, found: true, joinTimeoutMs: 1500 })).rejects.toMatchObject(failure)

  const joiner = await node({ dataDir, bootstrap: (await nodes[0].status()).addresses })
  expect((await joiner.status()).members).toBe(2)
})

test("an embedded node finds the ring through libp2p's peer discovery", async () => {
  const [member] = (await testnet(2)).nodes
  const host = await app({ store: ringstore({ invite: await staleInvite(member), dataDir: folder() }) })
  await host.peerStore.merge(member.libp2p.peerId, { multiaddrs: member.libp2p.getMultiaddrs() })
  expect(await host.services.store.ready()).toBe('joined')
  await expectCopies(member, await putMany(host.services.store, 5), 3)
})

test('stopping an embedded node leaves its host as it was', async () => {
  const [member] = (await testnet(1)).nodes
  const host = await app({ store: ringstore({ invite: await member.invite(), dataDir: folder() }) })
  await host.services.store.ready()
  const tags = async () => [...(await host.peerStore.get(member.libp2p.peerId)).tags.keys()]
  await expect.poll(tags).toHaveLength(1)
  await host.services.store.stop()
  expect(host.status).toBe('started')
  expect(host.getProtocols().filter((name) => name.includes('ringstore'))).toEqual([])
  expect(await tags()).toEqual([])
  await expect(host.services.store.blocks.put('x')).rejects.toThrow('not running')
})

test('a node that is cut off and keeps looking for members does not pile up connections', async () => {
  const { nodes } = await testnet(3)
  const seeker = await node({ dataDir: folder(), invite: await nodes[0].invite() })
  let opened = 0
  seeker.libp2p.addEventListener('connection:open', () => opened++)
  await Promise.all([nodes[1].stop(), nodes[2].stop()])
  await expect.poll(() => opened).toBeGreaterThan(2)
  await expect.poll(() => seeker.libp2p.getConnections().length).toBeLessThanOrEqual(2)
})

test('a node that has been away does not bring back hosts that left or were forgotten', async () => {
  const dataDir = folder()
  const [away, keeper, leaver, dead] = (await testnet(4, { dataDir })).nodes
  await away.stop()
  await leaver.leave()
  await dead.stop()
  await expect.poll(async () => (await keeper.status()).lost).toHaveLength(2)
  await keeper.forget('lost')
  await keeper.stop()
  const back = [await node({ dataDir: join(dataDir, '0') }), await node({ dataDir: join(dataDir, '1') })]
  for (const each of back)
    await expect.poll(() => each.status()).toMatchObject({ members: 2, lost: [], cutOff: false, phase: 'settled' })
})

test('a data folder keeps to its ring and its number of copies', async () => {
  const dataDir = folder()
  await (await node({ dataDir, found: true })).stop()
  const [stranger] = (await testnet(1)).nodes
  await expect(node({ dataDir, invite: await stranger.invite() })).rejects.toThrow('belongs to another ring')
  await expect(node({ dataDir, replicas: 5 })).rejects.toThrow('began with 3 copies')
  expect(await (await node({ dataDir })).ready()).toBe('resumed')
})

test('a port in use is named, and the folder is left free', async () => {
  const squatter = createServer().listen(0, '127.0.0.1')
  onTestFinished(() => squatter.close())
  await once(squatter, 'listening')
  const dataDir = folder()
  const address = `/ip4/127.0.0.1/tcp/${squatter.address().port}`
  await expect(node({ dataDir, found: true, listen: [address] })).rejects.toThrow(`${address}: the port is in use`)
  expect(await (await node({ dataDir, found: true })).ready()).toBe('founded')
})

test('the process exits by itself after stop(), in mid-dial and in mid-repair', async () => {
  const script = new URL('stop-busy.js', import.meta.url)
  const { stdout } = await promisify(execFile)(process.execPath, [script.pathname, folder()])
  expect(stdout).toBe('stopped\n')
})
