// A hand-driven peer that speaks the frames of protocols/rpc.md, well or badly, to a real node.
import { createHash, randomBytes } from 'node:crypto'
import { LengthPrefixedDecoder } from '@libp2p/utils'
import * as varint from 'uint8-varint'
import { expect, test } from 'vitest'
import { parseInvite } from '../../src/access/invite.ts'
import { Keyring } from '../../src/access/keyring.ts'
import { GreetRequest } from '../../src/access/pb/access.ts'
import { PUT, WATCH } from '../../src/dhash/methods.ts'
import { GetRequest, PutRequest } from '../../src/dhash/pb/dhash.ts'
import { Failure } from '../../src/net/pb/rpc.ts'
import { app, clientOf, expectReadable, node, putMany, sessionOf, testnet } from '../support/nodes.js'

const keyOf = (body) => Buffer.concat([createHash('sha256').update(body).digest(), Buffer.of(0)])

function frame(code, id, payload) {
  const header = Buffer.from([code, 0, 0, id >> 8, id])
  return Buffer.concat([varint.encode(header.length + payload.length), header, payload])
}

async function setUp(lane) {
  const [member] = (await testnet(1)).nodes
  const bystander = await clientOf(member)
  const blocks = await putMany(bystander, 3)
  const peer = await app()
  const protocol = member.libp2p.getProtocols().find((name) => name.startsWith(`/ringstore/${lane}/`))
  const connection = await peer.dial(member.libp2p.getMultiaddrs())
  const stream = await connection.newStream(protocol)
  const replies = new Map()
  const decoder = new LengthPrefixedDecoder({ maxBufferSize: Infinity })
  stream.addEventListener('message', ({ data }) => {
    for (const reply of decoder.decode(data)) {
      if (reply.get(0) < 2)
        replies.set(reply.getUint32(1), reply.get(0) === 0 ? 'done' : Failure.decode(reply.subarray(5)))
    }
  })
  const keyring = await Keyring.fromInvite(parseInvite(await member.invite({ role: 'writer' })))
  async function call(code, id, payload) {
    stream.send(frame(code, id, payload))
    await expect.poll(() => replies.has(id)).toBe(true)
    return replies.get(id)
  }
  return {
    member,
    stream,
    keyring,
    replies,
    call,
    host: peer.peerId.toString(),
    admit: async () => expect(await call(0, 0, await keyring.credential(peer.peerId.toString()))).toBe('done'),
    expectDropped: async () => {
      await expect.poll(() => connection.status).not.toBe('open')
      await expectReadable(bystander, blocks)
    },
  }
}

test('a peer that shows no credential cannot read', async () => {
  const { stream, replies, expectDropped } = await setUp('data')
  stream.send(frame(1, 1, GetRequest.encode({ key: keyOf('block 0') })))
  await expectDropped()
  expect(replies.size).toBe(0)
})

test("a peer with another ring's invite can neither join nor write", async () => {
  const { member, stream, call, host, expectDropped } = await setUp('data')
  const { storedBytes } = await member.status()
  const foreign = await Keyring.found({ replicas: 3, repairDelayMs: 1000 })
  expect(await call(0, 0, await foreign.credential(host))).toMatchObject({ name: 'NotAuthorizedError' })
  stream.send(frame(2, 1, PutRequest.encode({ key: keyOf('x'), state: new Uint8Array(32), body: Buffer.from('x') })))
  await expectDropped()
  expect(await member.status()).toMatchObject({ storedBytes, members: 1 })
})

test('a credential is worthless to any peer but the one that it names', async () => {
  const { keyring, call, member } = await setUp('data')
  const stolen = await keyring.credential(member.libp2p.peerId.toString())
  expect(await call(0, 0, stolen)).toMatchObject({ name: 'NotAuthorizedError' })
})

test('a writer gets neither the ring key nor a say in the ring', async () => {
  const { admit, call } = await setUp('chord')
  await admit()
  expect(await call(1, 1, GreetRequest.encode({ binding: Buffer.alloc(8) }))).toMatchObject({
    name: 'NotAuthorizedError',
  })
  expect(await call(4, 2, new Uint8Array(0))).toMatchObject({ name: 'NotAuthorizedError' })
})

test('a block with the wrong hash, size, pins or key is refused with the cause, and not stored', async () => {
  const { member, admit, call } = await setUp('data')
  await admit()
  const { storedBytes } = await member.status()
  const good = { key: keyOf('x'), state: new Uint8Array(32), body: Buffer.from('x') }
  const huge = Buffer.alloc(2 ** 21 + 100)
  const cases = [
    [{ body: Buffer.from('y') }, 'does not match its hash'],
    [{ key: keyOf(huge), body: huge }, 'may have 2097152 bytes'],
    [{ state: new Uint8Array(5) }, 'pin ids'],
    [{ key: Buffer.alloc(3) }, 'A key has 33 bytes'],
    [{ key: Buffer.alloc(33, 200) }, 'kind 200'],
  ]
  for (const [index, [change, cause]] of cases.entries()) {
    expect((await call(2, index + 1, PutRequest.encode({ ...good, ...change }))).message).toContain(cause)
  }
  expect((await call(77, 50, new Uint8Array(0))).message).toContain('no method 77')
  expect((await member.status()).storedBytes).toBe(storedBytes)
  expect(await call(2, 51, PutRequest.encode(good))).toBe('done')
})

test.for([
  ['is longer than any may be', () => varint.encode(2 ** 30)],
  ['is shorter than its header', () => Buffer.of(2, 1, 1)],
  ['does not decode', () => frame(1, 1, Buffer.of(0x0a, 0x7f))],
])('a frame that %s costs its sender the connection, and nothing more', async ([, bytes]) => {
  const { stream, admit, expectDropped } = await setUp('data')
  await admit()
  stream.send(bytes())
  await expectDropped()
})

test('a peer with too many calls under way is refused by name, and the others are served', async () => {
  const { member, stream, admit, replies } = await setUp('data')
  await admit()
  stream.send(
    Buffer.concat(Array.from({ length: 600 }, (_, id) => frame(1, id + 1, GetRequest.encode({ key: keyOf('x') })))),
  )
  await expect.poll(() => replies.size).toBe(601)
  const refusals = [...replies.values()].filter((reply) => reply !== 'done')
  expect(refusals).toHaveLength(600 - 512)
  expect(refusals[0]).toEqual({ name: 'BusyError', message: expect.stringContaining('512 calls under way') })
  expect(await (await clientOf(member)).blocks.put('served')).toBeDefined()
})

test('a peer with too many bytes under way is refused by name', async () => {
  const { member, stream, admit, replies } = await setUp('data')
  await admit()
  const stuck = Promise.withResolvers()
  sessionOf(member).rpc.handle(PUT, () => stuck.promise)
  for (let id = 1; id <= 9; id++)
    stream.send(frame(2, id, PutRequest.encode({ key: keyOf('x'), body: Buffer.alloc(2_000_000) })))
  await expect.poll(() => replies.get(9)).toMatchObject({ message: expect.stringContaining('16 MiB of requests') })
  stuck.resolve({ scope: [] })
  await expect.poll(() => replies.get(8)).toBe('done')
})

test("a guest's watch past its limit fails by name, and a writer's goes on", async () => {
  const [member] = (await testnet(1)).nodes
  const guest = await node({ invite: await member.invite({ role: 'guest' }), listen: [] })
  const space = await member.spaces.create('news')
  const { chord } = sessionOf(guest)
  const [host] = chord.view.table.hosts()
  for (let index = 0; index < 1024; index++)
    chord.peers.call(host.member, WATCH, { key: keyOf(`${index}`), digest: Buffer.alloc(0) }).catch(() => {})
  const { records } = await guest.spaces.open(space.share())
  await expect(Array.fromAsync(records.watch('key'))).rejects.toThrow(/1024 watches/)

  const watching = (await (await clientOf(member)).spaces.open(space.share())).records.watch('key', { codec: 'text' })
  await watching.next()
  const [{ value }] = await Promise.all([watching.next(), space.records.put('key', 'new')])
  expect(value.value).toBe('new')
})

test('writers that a busy host turns away wait their turn, and all get through', async () => {
  const [member] = (await testnet(1)).nodes
  const writers = await Promise.all(Array.from({ length: 10 }, () => clientOf(member)))
  for (const { blocks } of writers) await blocks.put('makes the standing pin')
  const { engine, rpc } = sessionOf(member)
  const [insert, disk] = [engine.insert.bind(engine), Promise.withResolvers()]
  engine.insert = (...args) => disk.promise.then(() => insert(...args))
  const bodies = writers.map(() => Array.from({ length: 128 }, () => randomBytes(60_000)))
  const putting = Promise.all(writers.flatMap(({ blocks }, index) => bodies[index].map((body) => blocks.put(body))))
  const [{ init }] = [...rpc.streams].filter((stream) => stream.init)
  await expect.poll(() => init.admissions.bytes).toBeGreaterThan(63.5 * 2 ** 20)
  disk.resolve()
  expect(await putting).toHaveLength(1280)
})
