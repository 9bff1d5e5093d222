// Everything that reads a peer's bytes gets noise, and good messages with bytes changed, cut or added.
import { generateKeyPair } from '@libp2p/crypto/keys'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { formatInvite, parseInvite } from '../../src/access/invite.ts'
import { Keyring } from '../../src/access/keyring.ts'
import { createMemberRecords } from '../../src/access/member-records.ts'
import { PastedForm } from '../../src/access/pasted.ts'
import { formatToken, oldTokenOf, parseToken, TOKEN } from '../../src/access/space-token.ts'
import { RingstoreError } from '../../src/errors.ts'
import { decodeAddresses } from '../../src/net/addresses.ts'
import { decodeFailure, encodeFailure } from '../../src/net/failures.ts'
import { FrameStream } from '../../src/net/frames.ts'
import { UnreachableError } from '../../src/net/rpc.ts'
import { formatContext, parseContext } from '../../src/records/context.ts'
import { createRecords } from '../../src/records/records.ts'
import { BlockTraffic } from '../../src/sim/block-traffic.ts'
import { converge } from '../../src/sim/checks.ts'
import { RecordTraffic } from '../../src/sim/record-traffic.ts'
import { World } from '../../src/sim/world.ts'
import { damaged, holds } from '../support/properties.js'

/** The result, or undefined if it was refused with one of Ringstore's own errors. */
async function unlessRefused(read) {
  try {
    return await read()
  } catch (error) {
    expect(error).toBeInstanceOf(RingstoreError)
    return undefined
  }
}

const keyring = await Keyring.found({ replicas: 3, repairDelayMs: 1000 })
const memberRecords = createMemberRecords(keyring, await generateKeyPair('Ed25519'))

test('a damaged member record is refused, or says just what its host signed', async () => {
  const { record, host, number, phase, addresses } = await memberRecords.sign({
    positionIndexes: { indexes: [0, 5, 63] },
    number: 7,
    phase: 'settled',
    addresses: [Uint8Array.of(4, 1, 2, 3, 4)],
  })
  const property = fc.asyncProperty(damaged(record), async (bytes) => {
    for (const member of (await unlessRefused(() => memberRecords.open([bytes]))) ?? []) {
      expect(member).toMatchObject({ host, number, phase, addresses })
    }
  })
  return holds(property, 1000)
})

test('a damaged credential is refused, or grants no more than it did', async () => {
  const writer = await Keyring.fromInvite(await keyring.issue({ role: 'writer', expiresAtMs: 5 }, []))
  const property = fc.asyncProperty(damaged(await writer.credential('peer')), async (bytes) => {
    expect([undefined, { role: 'writer', expiresAtMs: 5 }]).toContainEqual(
      await unlessRefused(() => keyring.check('peer', bytes)),
    )
  })
  return holds(property, 1000)
})

test('an invite with any text or any field damaged is refused, or grants no more than it did', async () => {
  const invite = await keyring.issue({ role: 'writer', expiresAtMs: Infinity }, [])
  const texts = fc.oneof(
    fc.string().map((rest) => `ringstore1${rest}`),
    ...['ring', 'grant', 'seed'].map((field) =>
      damaged(invite[field]).map((bytes) => formatInvite({ ...invite, [field]: bytes })),
    ),
  )
  const property = fc.asyncProperty(texts, async (text) => {
    expect([undefined, 'writer']).toContain((await unlessRefused(() => Keyring.fromInvite(parseInvite(text))))?.role)
  })
  return holds(property, 1000)
})

test('a damaged token or context is refused, or opens no other space or record', async () => {
  const real = oldTokenOf(keyring.invite.ring, Buffer.alloc(32, 1), true)
  const id = 'ab'.repeat(32)
  const context = formatContext(id, [{ actor: Buffer.alloc(12), counter: 3, atMs: 1 }])
  const inside = (form, text) => damaged(form.parse(text)).map((bytes) => form.format(bytes))
  const property = fc.asyncProperty(
    inside(TOKEN, formatToken(real)),
    inside(new PastedForm('ctx1'), context),
    async (token, text) => {
      const opened = await unlessRefused(() => parseToken(keyring.invite.ring, token))
      if (opened?.seed !== undefined) expect(Buffer.from(opened.publicKey)).toEqual(Buffer.from(real.publicKey))
      expect(await unlessRefused(() => parseContext('cd'.repeat(32), text))).toBeUndefined()
    },
  )
  await holds(property, 500)
})

test('addresses that do not parse are left out, and those kept can be shown', () => {
  const property = fc.property(fc.array(damaged(Uint8Array.of(4, 127, 0, 0, 1, 6, 0, 80))), (addresses) => {
    for (const address of decodeAddresses(addresses, memberRecords.host))
      expect(address.toString()).toContain(memberRecords.host)
  })
  return holds(property, 500)
})

test("a peer's error keeps its words, within a bound and without control characters", () => {
  const property = fc.property(fc.string({ unit: 'binary', maxLength: 2000 }), (words) => {
    const error = decodeFailure(encodeFailure(new Error(words)))
    expect(error).toBeInstanceOf(RingstoreError)
    expect(error.message).toMatch(/^\P{Cc}{0,500}$/u)
  })
  return holds(property)
})

function frameStream() {
  const sent = []
  const heard = { frames: [], closes: [] }
  const stream = Object.assign(new EventTarget(), {
    status: 'open',
    writeBufferLength: 0,
    abort() {},
    send: (data) => sent.push(data.subarray()),
  })
  const frames = new FrameStream(stream, {
    onBytes() {},
    onSent() {},
    onFrame: ({ code, id, payload }) => heard.frames.push({ code, id, payload: new Uint8Array(payload) }),
    onClose: (_, faulty) => heard.closes.push(faulty),
  })
  return { frames, sent, heard, feed: (data) => stream.dispatchEvent(Object.assign(new Event('message'), { data })) }
}

test('frames arrive whole however their bytes are cut up', async () => {
  const frame = fc.record({
    code: fc.nat(255),
    id: fc.nat(2 ** 32 - 1),
    payload: fc.uint8Array({ maxLength: 300, size: 'max' }),
  })
  const property = fc.asyncProperty(fc.array(frame), fc.integer({ min: 1, max: 400 }), async (frames, size) => {
    const [sender, receiver] = [frameStream(), frameStream()]
    for (const each of frames) sender.frames.send(each)
    await Promise.resolve()
    const bytes = Buffer.concat(sender.sent)
    for (let at = 0; at < bytes.length; at += size) receiver.feed(bytes.subarray(at, at + size))
    expect(receiver.heard).toEqual({ frames, closes: [] })
  })
  return holds(property)
})

test('noise on a stream yields frames no longer than itself, or closes that stream once as faulty', () => {
  const property = fc.property(fc.array(fc.uint8Array({ minLength: 1, maxLength: 40 })), (chunks) => {
    const { feed, heard } = frameStream()
    chunks.forEach(feed)
    expect([[], [true]]).toContainEqual(heard.closes)
    expect(heard.frames.reduce((sum, { payload }) => sum + payload.length, 0)).toBeLessThanOrEqual(
      Buffer.concat(chunks).length,
    )
  })
  return holds(property, 1000)
})

test('damaged requests and replies of every method raise only named errors, and the ring recovers', async () => {
  const world = new World(1, { positions: 2, repairDelayMs: 20_000 })
  const { network, timeline } = world
  await world.populate(6)
  const traffic = new BlockTraffic(world)
  const records = new RecordTraffic(world)
  const timesDamaged = new Map()
  const call = network.call.bind(network)
  let damaging = true
  let seed = 0
  const garbling = (codec, message) => {
    const times = timesDamaged.get(codec) ?? 0
    // Some methods are called only a few times, so the first message of each is always damaged.
    if (!damaging || times >= 100 || (times > 0 && timeline.random() > 0.2)) return message
    const good = codec.encode(message)
    timesDamaged.set(codec, times + 1)
    try {
      return codec.decode(fc.sample(damaged(good), { seed: seed++, numRuns: 1 })[0])
    } catch {
      // Over libp2p this ends the stream, and the call with it.
      throw new UnreachableError('broke the protocol')
    }
  }
  await traffic.fill(200)
  network.call = async (from, to, method, request) =>
    garbling(method.reply, await call(from, to, method, garbling(method.request, request)))
  for (let round = 0; round < 4; round++) {
    void world.add().start()
    const [oldest] = world.members()
    if (round % 2 === 0) void oldest.leave()
    else oldest.pause(45_000)
    await traffic.fill(30)
    await traffic.readAll()
    const user = world.members().at(-1)
    records.watch(user)
    for (let use = 0; use < 10; use++) {
      void records.use(user).catch(world.onError)
      void Array.fromAsync(createRecords(user.process.withStore).list()).catch(world.onError)
    }
    await timeline.run(60_000)
  }
  damaging = false
  expect(world.violations.filter((violation) => violation.includes('error escaped'))).toEqual([])
  await converge(world, 3_600_000, 15_000)
  expect((await traffic.readAll()).filter(({ key }) => world.ledger.of(key).on.size > 0)).toEqual([])
  expect(timesDamaged.size).toBe(2 * 14)
})
