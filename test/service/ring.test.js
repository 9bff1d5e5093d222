import { randomBytes } from 'node:crypto'
import { CID } from 'multiformats/cid'
import { identity } from 'multiformats/hashes/identity'
import { expect, test } from 'vitest'
import { ABSENT, clientOf, expectCopies, expectReadable, node, putMany, testnet, text } from '../support/nodes.js'

test('a ring of one stores and reads, and says that one copy is too few', async () => {
  const [only] = (await testnet(1)).nodes
  let receipt
  const cid = await only.blocks.put('alone', { onReceipt: (given) => (receipt = given) })
  expect(receipt).toEqual({ copies: 1, degraded: true })
  expect(text(await only.blocks.get(cid))).toBe('alone')
  expect(await only.blocks.has(ABSENT)).toBe(false)
})

test('a ring of two keeps two copies, and with one host down neither lowers w nor says "not found"', async () => {
  const [first, second] = (await testnet(2)).nodes
  const blocks = await putMany(first, 20)
  await expectCopies(second, blocks, 2)
  const { peerId } = await second.status()
  await second.stop()

  await expectReadable(first, blocks)
  const failure = { name: 'UnavailableError', needed: 2, answered: 1, failures: [expect.objectContaining({ peerId })] }
  await expect(first.blocks.put('one more')).rejects.toMatchObject(failure)
  await expect(first.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'UnavailableError' })

  expect(await first.forget('lost')).toEqual([peerId])
  await first.blocks.put('one more')
  await expect(first.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'NotFoundError' })
})

test('an absent block is "not found" with every host up, and with one down', async () => {
  const { nodes } = await testnet(7)
  const client = await clientOf(nodes[0])
  await expect(client.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'NotFoundError' })
  await nodes[3].stop()
  await expect(client.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'NotFoundError' })
})

test('with two of five down, a block that they could have is unavailable, not absent', async () => {
  const { nodes } = await testnet(5)
  await Promise.all([nodes[0].stop(), nodes[1].stop()])
  await expect(nodes[2].blocks.has(ABSENT)).rejects.toMatchObject({ name: 'UnavailableError', needed: 4, answered: 3 })
})

test('a client can close as soon as its write is acknowledged', async () => {
  const { nodes } = await testnet(4)
  const client = await clientOf(nodes[0])
  const cid = await client.blocks.put('parting words')
  await client.stop()
  await expectCopies(nodes[1], [{ cid }], 3)
})

test('nothing is lost when every node is replaced in turn by dying', async () => {
  const net = await testnet(4, { repairDelayMs: 300 })
  const blocks = await putMany(net.nodes[0], 100)
  for (const original of net.nodes.slice()) {
    const heir = await net.add()
    await original.stop()
    await expectCopies(heir, blocks, 3)
  }
  await expectReadable(net.nodes.at(-1), blocks)
})

test('reads never miss while nodes join and leave at the same time', async () => {
  const net = await testnet(4)
  const client = await clientOf(net.nodes[0])
  const blocks = await putMany(client, 150)
  const stop = new AbortController()
  const reading = (async () => {
    while (!stop.signal.aborted) {
      await expectReadable(client, blocks)
      blocks.push(...(await putMany(client, 2, `late ${blocks.length}`)))
    }
  })()
  const churn = async () => {
    for (const original of net.nodes.slice()) await Promise.all([net.add(), net.add()].concat(original.leave()))
    await net.settled()
  }
  await Promise.all([reading, churn().finally(() => stop.abort())])
  await expectCopies(client, blocks, 3)
  expect((await net.nodes.at(-1).status()).members).toBe(8)
})

test('a ring shrinks to one host and grows again, serving throughout', async () => {
  const net = await testnet(3)
  const [last, ...others] = net.nodes
  const blocks = await putMany(last, 60)
  for (const other of others) {
    await other.leave()
    await expectReadable(last, blocks)
  }
  await expect(last.leave()).rejects.toThrow('No other member can take')
  blocks.push(...(await putMany(last, 10, 'alone')))

  const joiners = await Promise.all([net.add(), net.add(), net.add()])
  await expectReadable(joiners[0], blocks)
  await expectCopies(joiners[1], blocks, 3)
})

test('with one copy of each block, a leave still loses nothing', async () => {
  const { nodes } = await testnet(3, { replicas: 1 })
  const blocks = await putMany(nodes[0], 100)
  await nodes[0].leave()
  await expectCopies(nodes[1], blocks, 1)
})

test('a joiner fetches each of its blocks once, and the others give theirs up', async () => {
  const net = await testnet(4)
  const blocks = await putMany(net.nodes[0], 600)
  const joiner = await net.add()
  await net.settled()
  await expectCopies(joiner, blocks, 3)
  const { storedBytes, repairedBytes } = await joiner.status()
  expect(storedBytes).toBeGreaterThan(0)
  expect(repairedBytes).toBe(storedBytes)
})

test('500 reads at once all finish, large blocks among them', async () => {
  const { nodes } = await testnet(4)
  const client = await clientOf(nodes[0])
  const bodies = Array.from({ length: 50 }, (_, index) => randomBytes(index % 10 === 0 ? 2 ** 21 : index))
  const cids = await Promise.all(bodies.map((body) => client.blocks.put(body)))
  const same = async (_, index) => bodies[index % 50].equals(await client.blocks.get(cids[index % 50]))
  expect(new Set(await Promise.all(Array.from({ length: 500 }, same)))).toEqual(new Set([true]))
})

test('a large block that the holders have is not sent again', async () => {
  const { nodes } = await testnet(3)
  const client = await clientOf(nodes[0])
  const body = randomBytes(2 ** 20)
  await client.blocks.put(body, { everyHolder: true })
  const pin = await client.pins.create()
  const before = (await client.status()).sentBytes
  await client.blocks.put(body, { everyHolder: true, pin })
  expect((await client.status()).sentBytes - before).toBeLessThan(2000)
})

test('a caller may reuse the buffers that it gave and was given', async () => {
  const { nodes } = await testnet(3)
  const buffer = Buffer.from('steady')
  const cid = await nodes[0].blocks.put(buffer)
  buffer.fill(0)
  await expectCopies(nodes[0], [{ cid }], 3)
  ;(await nodes[0].blocks.get(cid)).fill(0)
  expect(await nodes[0].blocks.copies(cid)).toBe(3)
})

test('bad blocks and CIDs are refused with the cause', async () => {
  const [{ blocks }] = (await testnet(1)).nodes
  await expect(blocks.put(new Uint8Array(2 ** 21 + 1))).rejects.toMatchObject({ name: 'TooLargeError' })
  await expect(blocks.put({})).rejects.toThrow('Uint8Array or a string')
  await expect(blocks.put('x', { pin: 'abc' })).rejects.toThrow('64 hex digits')
  await expect(blocks.get('bafnonsense')).rejects.toThrow('is not a CID')
  await expect(blocks.get(ABSENT, { signal: AbortSignal.abort() })).rejects.toMatchObject({ name: 'AbortError' })
  const cid = await blocks.put('')
  expect(await blocks.get(` "${cid.toString().toUpperCase()}"\n`)).toEqual(new Uint8Array(0))
})

test('a misspelt or misplaced option is refused, not passed over', async () => {
  const [member] = (await testnet(1)).nodes
  const { context } = await member.records.put('k', 'v')
  await expect(member.invite('writer')).rejects.toThrow('go in an object: { role, expiresInMs, ')
  await expect(member.records.put('k', 'w', context)).rejects.toThrow('go in an object')
  await expect(member.records.put('k', 'w', { ttl: 1 })).rejects.toThrow('no option "ttl". It has context, ttlMs')
  await expect(member.spaces.create('blog', { pubilc: true })).rejects.toThrow('no option "pubilc"')
  expect(() => member.records.list('g')).toThrow('go in an object')
  const space = await member.spaces.create('blog')
  expect(() => space.share({ writable: true })).toThrow('no option "writable"')
  for (const call of ['ready', 'status', 'survey', 'usage', 'renewLeases', 'gc', 'leave'])
    await expect(member[call]({ timeout: 1 })).rejects.toThrow(`${call} has no option "timeout"`)
  await expect(testnet(1, { replica: 1 })).rejects.toThrow('no option "replica"')
  expect(() => space.share({ write: 'false' })).toThrow('is true or false')
  await expect(member.spaces.create('diary', { public: 'false' })).rejects.toThrow('is true or false')
  await expect(node({ listen: '/ip4/127.0.0.1/tcp/0' })).rejects.toThrow('is an array')
  await expect(node({ datadir: 'x' })).rejects.toThrow('no option "datadir"')
})

test('bytes that went in over shared memory come out over an ArrayBuffer', async () => {
  const [{ blocks, files, records }] = (await testnet(1)).nodes
  const shared = new Uint8Array(new SharedArrayBuffer(100))
  await records.put('k', shared)
  const inline = CID.createV1(0x55, { ...identity.digest(shared), digest: shared })
  const outputs = [
    await blocks.get(await blocks.put(shared)),
    await blocks.get(inline),
    ...(await Array.fromAsync(files.cat(await files.add(shared)))),
    ...(await Array.fromAsync(files.cat(inline))),
    (await records.get('k')).value,
  ]
  expect(outputs.map(({ buffer }) => buffer instanceof ArrayBuffer)).toEqual([true, true, true, true, true])
})
