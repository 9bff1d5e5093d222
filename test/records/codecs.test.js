import { CID } from 'multiformats/cid'
import { expect, test } from 'vitest'
import { ABSENT, node, testnet, text } from '../support/nodes.js'

const [AS_JSON, AS_CBOR] = [{ codec: 'json' }, { codec: 'cbor' }]
const undecodable = (...keys) => ({ name: 'InvalidInputError', code: 'EDECODE', keys })
const onlyNode = async () => (await testnet(1)).nodes[0]

/** The keys that a read gives, and the error with which it ends. */
async function drain(items) {
  const keys = []
  try {
    for await (const { key } of items) keys.push(key)
    return { keys }
  } catch (error) {
    return { keys, error }
  }
}

function listener() {
  const heard = []
  return { heard, onInvalid: ({ key, bytes, error }) => heard.push([key, text(bytes), error.code]) }
}

test('a list gives every sound record, and then names those that its codec refused', async () => {
  const { records } = await onlyNode()
  for (const [key, value] of Object.entries({ a: '{', b: '1', c: 'no', d: '2' })) await records.put(key, value)
  const listed = await drain(records.list(AS_JSON))
  expect(listed).toMatchObject({ keys: ['b', 'd'], error: undecodable('a', 'c') })
  expect(listed.error.message).toMatch(/each of "a", "c" does not fit the codec.*onInvalid/)

  const { heard, onInvalid } = listener()
  expect(await drain(records.list({ ...AS_JSON, onInvalid }))).toEqual({ keys: ['b', 'd'] })
  expect(heard).toEqual([
    ['a', '{', 'EDECODE'],
    ['c', 'no', 'EDECODE'],
  ])
  await records.delete('a')
  await records.put('c', 3, AS_JSON)
  expect(await drain(records.list(AS_JSON))).toEqual({ keys: ['b', 'c', 'd'] })
})

test('an update replaces an invalid value only if it is told to, and merges the sound ones beside it', async () => {
  const { records } = await onlyNode()
  await records.put('k', '[1]')
  await records.put('k', '[', { context: undefined })
  const merge = (lists) => [...lists.flat(), 2]
  await expect(records.get('k', AS_JSON)).rejects.toMatchObject(undecodable('k'))
  await expect(records.update('k', merge, AS_JSON)).rejects.toMatchObject(undecodable('k'))
  const { heard, onInvalid } = listener()
  await records.update('k', merge, { ...AS_JSON, onInvalid })
  expect(heard).toEqual([['k', '[', 'EDECODE']])
  expect((await records.get('k', AS_JSON)).versions).toMatchObject([{ value: [1, 2] }])
})

test('a watch reports an invalid value to its listener, or else as a notice, and goes on', async () => {
  const member = await onlyNode()
  const notices = []
  const { records } = await node({ invite: await member.invite(), onNotice: (notice) => notices.push(notice) })
  await member.records.put('k', '{')
  const { heard, onInvalid } = listener()
  const watches = [records.watch('k', AS_JSON), records.watch('k', { ...AS_JSON, onInvalid })]
  const next = Promise.all(watches.map((watch) => watch.next()))
  const reports = () => [heard, notices.filter((notice) => notice.includes('"k" does not fit the codec')).length]
  await expect.poll(reports).toEqual([[['k', '{', 'EDECODE']], 1])
  await member.records.put('k', '7')
  expect((await next).map(({ value }) => value.value)).toEqual([7, 7])
  await Promise.all(watches.map((watch) => watch.return()))
})

test("a table's reads go past invalid rows, which can be deleted and replaced", async () => {
  const { tables } = await onlyNode()
  const [raw, table] = [await tables.open('t'), await tables.open('t', AS_JSON)]
  const empty = await table.snapshot()
  const rows = Object.entries({ a: '{', b: '1', c: 'no', d: '2', e: '[' })
  await raw.batch(rows.map(([key, value]) => ({ type: 'put', key, value })))
  const watch = table.watch()
  const { value: spoilt } = await watch.next()
  await watch.return()
  const sum = { map: ({ value }) => value, reduce: (a, b) => a + b }
  for (const read of [table.range(), spoilt.range(), table.diff(empty)])
    expect(await drain(read)).toMatchObject({ keys: ['b', 'd'], error: undecodable('a', 'c', 'e') })
  await expect(table.scan(sum)).rejects.toMatchObject(undecodable('a', 'c', 'e'))
  await expect(table.get('a')).rejects.toMatchObject(undecodable('a'))
  await expect(table.update('e', () => 0)).rejects.toMatchObject(undecodable('e'))

  const { heard, onInvalid } = listener()
  expect(await drain(table.range({ reverse: true, limit: 3, onInvalid }))).toEqual({ keys: ['d'] })
  expect(await table.scan({ ...sum, onInvalid })).toBe(3)
  await table.update('e', (values) => values.length, { onInvalid })
  expect(heard.map(([key]) => key).join('')).toBe('ecacee')

  await table.delete('a')
  await table.put('c', 3)
  expect(await drain(table.range())).toEqual({ keys: ['b', 'c', 'd', 'e'] })
  expect((await Array.fromAsync(table.diff(spoilt))).map(({ after }) => after)).toEqual([undefined, 3, 0])
})

test("a list's reads go past invalid items, and their error stays short however many there are", async () => {
  const { tables } = await onlyNode()
  const [raw, list] = [await tables.openList('l'), await tables.openList('l', AS_JSON)]
  await Promise.all(['1', ...Array(1001).fill('{'), '2'].map((item) => raw.append(item)))
  const error = await list.slice().catch((failure) => failure)
  expect([error.message, error.keys.length]).toEqual([expect.stringContaining('and 996 more'), 1000])
  const { heard, onInvalid } = listener()
  expect(await list.slice(0, Infinity, { onInvalid })).toEqual([1, 2])
  expect(await list.scan({ map: (item) => item, reduce: (a, b) => a + b, onInvalid })).toBe(3)
  expect(heard).toHaveLength(2002)
})

test('cbor keeps bytes and CIDs, and takes a value as it is when the call is made', async () => {
  const { records, tables } = await onlyNode()
  const fresh = () => ({
    bytes: Uint8Array.of(0, 255),
    links: [CID.parse(ABSENT)],
    big: 2n ** 63n,
    half: 0.5,
    no: null,
  })
  const value = fresh()
  const writes = [records.put('k', value, AS_CBOR), records.update('k', ([old]) => [old], AS_CBOR)]
  value.bytes.fill(1)
  await Promise.all(writes)
  expect((await records.get('k', AS_CBOR)).value).toStrictEqual([fresh()])

  const table = await tables.open('t', AS_CBOR)
  await table.put('k', fresh())
  expect(await table.get('k')).toStrictEqual(fresh())
})

test('cbor refuses what it would not give back, and says where that is', async () => {
  const { records, tables } = await onlyNode()
  const table = await tables.open('t', AS_CBOR)
  const loop = {}
  loop.self = loop
  const refusals = [
    [undefined, 'value, which is undefined'],
    [{ a: [1, undefined] }, 'value.a[1], which is undefined'],
    [{ n: NaN }, 'value.n, which is NaN'],
    [[-Infinity], 'value[0], which is -Infinity'],
    [{ at: new Date() }, 'value.at, which is of type Date'],
    [new Map(), 'of type Map'],
    [
      new (class Point {
        x = 1
      })(),
      'an instance of a class',
    ],
    [{ '/': 1, bytes: 1 }, 'as only a CID may'],
    [new Uint16Array(1), 'of type Uint16Array'],
    [{ call() {} }, 'is a function'],
    [2n ** 64n, 'over 64 bits'],
    ['\ud800', 'not valid Unicode'],
    [loop, 'value.self, which contains itself'],
  ]
  for (const [value, fault] of refusals) {
    const refused = { name: 'InvalidInputError', message: expect.stringContaining(fault) }
    await expect(records.put('k', value, AS_CBOR)).rejects.toMatchObject(refused)
    await expect(table.put('k', value)).rejects.toMatchObject(refused)
  }
  expect([await records.get('k'), await table.count()]).toEqual([undefined, 0])
})
