import { randomBytes } from 'node:crypto'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
// What a holder does with the versions that it is sent, whoever sends them.
import { AccessLog } from '../../src/access/log/access-log.ts'
import { Kinds } from '../../src/dhash/entry.ts'
import { Capacity } from '../../src/dhash/host/capacity.ts'
import { Holdings } from '../../src/dhash/host/holdings.ts'
import { RingstoreError } from '../../src/errors.ts'
import { Author } from '../../src/records/author.ts'
import { createRecordKind, openRecord, recordKey } from '../../src/records/kind.ts'
import { RecordState } from '../../src/records/pb/records.ts'
import { contextOf } from '../../src/records/versions.ts'
import { MemoryEngine } from '../../src/storage/memory-engine.ts'
import { keysOfSeed } from '../support/keys.js'
import { damaged, holds } from '../support/properties.js'

const log = new AccessLog({ ring: '', claim: undefined, open: false })
const kind = createRecordKind({ log, sharedSpace: () => undefined })
const keysOf = (byte) => keysOfSeed(Buffer.alloc(32, byte))
const keys = keysOf(1)
const { id, name } = new Author(keys, randomBytes).address(0, 'k')
const stateOf = (...versions) => RecordState.encode({ space: keys.publicKey, name, versions })
const valuesIn = (state) => openRecord(state).versions.map(({ value }) => value && Buffer.from(value).toString())

function write(
  value,
  replacing = [],
  { author = new Author(keys, randomBytes), at = id, ttlMs = Infinity, atMs = 1000 } = {},
) {
  const draft = { value: value === undefined ? undefined : Buffer.from(value), context: contextOf(replacing), ttlMs }
  return author
    .write(at, draft, { now: () => 0, wallMs: () => atMs }, async (version) => ({
      context: contextOf([version]),
      version,
    }))
    .then(({ version }) => version)
}

function holder(wallMs = () => 1000) {
  const engine = new MemoryEngine()
  const clock = { wallMs, provenAgeMs: (atMs) => Math.max(0, wallMs() - atMs) }
  const holdings = new Holdings(engine, new Kinds([kind]), clock, new Capacity(engine, Infinity, {}), {
    onChange() {},
  })
  return {
    holdings,
    take: (state) => holdings.merge(recordKey(id), { state, body: new Uint8Array(0) }),
    values: async () => valuesIn((await holdings.head(recordKey(id))).state),
  }
}

test('merging in any order, any number of times, leaves just the writes that no other saw', async () => {
  const steps = fc.array(
    fc.record({ author: fc.nat(2), reads: fc.array(fc.nat(), { maxLength: 3 }), order: fc.nat() }),
    { minLength: 1 },
  )
  const property = fc.asyncProperty(steps, async (history) => {
    const authors = [0, 1, 2].map(() => new Author(keys, randomBytes))
    const versions = []
    const seen = new Set()
    for (const [index, { author, reads }] of history.entries()) {
      const read = index === 0 ? [] : reads.map((pick) => pick % index)
      for (const earlier of read) seen.add(`${earlier}`)
      versions.push(
        await write(
          `${index}`,
          read.map((earlier) => versions[earlier]),
          { author: authors[author] },
        ),
      )
    }
    const states = versions.map((version) => stateOf(version))
    const shuffled = history
      .map(({ order }, index) => [order, states[index]])
      .sort(([a], [b]) => a - b)
      .map(([, state]) => state)
    const merged = states.reduce((a, b) => kind.merge(a, b))
    expect([...shuffled, ...states].reduceRight((a, b) => kind.merge(b, a))).toEqual(merged)
    expect(new Set(valuesIn(merged))).toEqual(
      new Set(history.map((_, index) => `${index}`).filter((value) => !seen.has(value))),
    )
  })
  await holds(property, 100)
})

test('forged, altered, oversized and replayed versions change nothing', async () => {
  const { take, values } = holder()
  const old = await write('old')
  const present = await write('present', [old])
  await take(stateOf(present))
  const stranger = new Author(keysOf(2), randomBytes)
  const refusals = [
    [await write('forged', [present], { author: stranger }), 'has no right to write in its space'],
    [await write('from another key', [present], { at: 'ab'.repeat(32) }), 'not signed by the key that it names'],
    [{ ...(await write('honest', [present])), value: Buffer.from('altered') }, 'not the one that was signed'],
    [{ ...(await write('honest', [present])), value: undefined }, 'lacks its value'],
    [await write('x'.repeat(2 ** 20 + 100), [present]), 'may have 1048576 bytes'],
  ]
  for (const [version, cause] of refusals) await expect(take(stateOf(version))).rejects.toThrow(cause)
  await take(stateOf(old))
  await take(stateOf(present, present))
  expect(await values()).toEqual(['present'])
})

test('only a proven age makes a holder drop an expired value, and the tombstone still replaces what it did', async () => {
  let wallMs = 1000
  const { holdings, take, values } = holder(() => wallMs)
  const old = await write('old')
  const leased = await write('leased', [old], { ttlMs: 500 })
  await take(stateOf(leased))
  await take(stateOf({ ...leased, value: undefined }))
  expect(await values()).toEqual(['leased'])
  wallMs = 1500
  await holdings.scrub(recordKey(id))
  await take(stateOf(old))
  expect(await values()).toEqual([undefined])
})

test('a holder refuses concurrent values past its limit, and takes the write that merges them', async () => {
  const { take, values } = holder()
  const large = await Promise.all([1, 2, 3, 4, 5, 6].map((digit) => write(`${digit}`.repeat(2 ** 20))))
  for (const version of large.slice(0, 5)) await take(stateOf(version))
  await expect(take(stateOf(large[5]))).rejects.toThrow('Merge them first')
  await take(stateOf(await write('small', large)))
  expect(await values()).toEqual(['small'])
})

test('a damaged record is refused, or has only versions that were signed', async () => {
  const good = stateOf(await write('one', [await write('gone')]), await write(undefined))
  const property = fc.asyncProperty(damaged(good), async (bytes) => {
    const { take, values } = holder()
    const error = await take(bytes).then(
      () => undefined,
      (refusal) => refusal,
    )
    if (error === undefined) expect(['one', undefined]).toEqual(expect.arrayContaining(await values()))
    else expect(error).toBeInstanceOf(RingstoreError)
  })
  await holds(property, 1000)
})
