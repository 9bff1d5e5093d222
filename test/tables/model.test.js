import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { coverage } from '../../src/records/versions.ts'
import { diff } from '../../src/tables/diff.ts'
import { edit } from '../../src/tables/edit.ts'
import { mergeStates } from '../../src/tables/merge.ts'
import { decodeState } from '../../src/tables/state.ts'
import { Tree } from '../../src/tables/tree.ts'
import { clientOf, testnet } from '../support/nodes.js'
import { holds } from '../support/properties.js'

const inByteOrder = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))
// In UTF-16, the last two of these sort the other way round.
const shortKey = fc.string({ unit: fc.constantFrom('a', 'b', '/', '\0', 'é', '\uffff', '😀'), maxLength: 3 })
// Long keys and values make a tree of a few hundred rows three or four chunks deep.
const key = fc.tuple(shortKey, fc.constantFrom(0, 3000, 4000)).map(([start, padding]) => start + 'k'.repeat(padding))
const value = fc
  .tuple(fc.nat(), fc.constantFrom(0, 10, 6000, 20_000))
  .map(([seed, length]) => `${seed}`.repeat(length).slice(0, length))
const change = fc.oneof(
  { arbitrary: fc.record({ type: fc.constant('put'), key, value }), weight: 2 },
  { arbitrary: fc.record({ type: fc.constant('delete'), key }), weight: 1 },
)
const range = fc.record(
  { gte: shortKey, lt: shortKey, prefix: shortKey, reverse: fc.boolean(), offset: fc.nat(20), limit: fc.nat(60) },
  { requiredKeys: [] },
)

function select(model, { gte = '', lt, prefix = '', reverse, offset = 0, limit = Infinity }) {
  const keys = [...model.keys()]
    .filter(
      (each) =>
        each.startsWith(prefix) && inByteOrder(each, gte) >= 0 && (lt === undefined || inByteOrder(each, lt) < 0),
    )
    .sort(inByteOrder)
  return (reverse ? keys.reverse() : keys).slice(offset, offset + limit).map((each) => [each, model.get(each)])
}

function changesBetween(before, after) {
  return [...new Set([...before.keys(), ...after.keys()])]
    .sort(inByteOrder)
    .map((each) => ({ key: each, before: before.get(each), after: after.get(each) }))
    .filter((each) => each.before !== each.after)
}

test('a table on real nodes agrees with a sorted map, and so do its snapshots and diffs', async () => {
  const [member] = (await testnet(1)).nodes
  const reader = await clientOf(member)
  const step = fc.record({ changes: fc.array(change, { maxLength: 120, size: 'max' }), atomic: fc.boolean(), range })
  let count = 0
  const property = fc.asyncProperty(fc.array(step, { minLength: 2, maxLength: 6 }), async (steps) => {
    const name = `table ${count++}`
    const [table, remote] = await Promise.all(
      [member, reader].map(({ tables }) => tables.open(name, { codec: 'text' })),
    )
    const model = new Map()
    for (const { changes, atomic, range: options } of steps) {
      const [snapshot, before] = [await remote.snapshot(), new Map(model)]
      if (atomic) await table.batch(changes)
      else
        await Promise.all(
          changes.map((each) => (each.type === 'put' ? table.put(each.key, each.value) : table.delete(each.key))),
        )
      for (const each of changes) model[each.type === 'put' ? 'set' : 'delete'](each.key, each.value)

      const pairs = async (view) => (await Array.fromAsync(view.range(options))).map((row) => [row.key, row.value])
      expect(await pairs(remote)).toEqual(select(model, options))
      expect(await pairs(snapshot)).toEqual(select(before, options))
      expect([await remote.count(), await table.count(options)]).toEqual([model.size, select(model, options).length])
      const scanned = await remote.scan({
        ...options,
        map: (row) => row.key,
        reduce: (keys, each) => [...keys, each],
        initial: [],
      })
      expect(scanned).toEqual(select(model, options).map(([each]) => each))
      for (const each of changes.slice(0, 5)) expect(await remote.get(each.key)).toBe(model.get(each.key))
      const changed = (await Array.fromAsync(remote.diff(snapshot))).filter((each) => each.before !== each.after)
      expect(changed).toEqual(changesBetween(before, model))
    }
  })
  await holds(property, 12)
})

test('a tree of any depth stays in order and in balance, and a diff finds just what was edited', async () => {
  const chunks = { load: ({ unwritten }) => unwritten, loadUnlessLost: ({ unwritten }) => unwritten }
  const depths = new Set()
  const run = fc.record({
    from: fc.nat(600),
    length: fc.nat(400),
    every: fc.integer({ min: 1, max: 9 }),
    removes: fc.boolean(),
  })
  const property = fc.asyncProperty(fc.array(run, { maxLength: 8 }), async (runs) => {
    let [tree, model] = [new Tree(chunks, undefined), new Map()]
    for (const [counter, { from, length, every, removes }] of runs.entries()) {
      const [older, before] = [tree, new Map(model)]
      const keys = Array.from({ length: Math.ceil(length / every) }, (_, index) =>
        `${from + index * every}`.padStart(4, '0'),
      )
      const cells = removes ? [] : [{ dot: { actor: new Uint8Array(1), counter }, value: new Uint8Array(0) }]
      tree = await edit(
        tree,
        keys.map((each) => ({ key: Buffer.from(each.padEnd(3500)), cells })),
      )
      for (const each of keys) model[removes ? 'delete' : 'set'](each, counter)
      depths.add(tree.top?.height)

      const name = (bytes) => String(bytes.subarray(0, 4))
      expect((await Array.fromAsync(tree.rows())).map((row) => [name(row.key), row.cells[0].dot.counter])).toEqual(
        select(model, {}),
      )
      const found = (await Array.fromAsync(diff(older, tree))).map((each) => ({
        key: name(each.key),
        before: each.before[0]?.dot.counter,
        after: each.after[0]?.dot.counter,
      }))
      expect(found).toEqual(changesBetween(before, model))
      expect(tree.top && name(tree.top.last)).toBe(select(model, {}).at(-1)?.[0])
      expect(tree.top?.height ?? 0).toBeLessThanOrEqual(Math.log2(model.size + 1))
    }
  })
  await holds(property, 60)
  expect([...depths]).toEqual(expect.arrayContaining([undefined, 0, 1, 2]))
})

test('a merge that lacks a collected chunk revives no row, beside that chunk or within its keys', async () => {
  const dot = (actor, counter, atMs) => ({ actor: Buffer.from(actor), counter, atMs })
  const [first, third, near, far] = [dot('o', 1, 1), dot('t', 1, 2), dot('n', 1, 3), dot('f', 1, 4)]
  const row = (name, written = first) => ({ key: Buffer.from(name), cells: [{ dot: written, value: Buffer.of() }] })
  const stored = new Map()
  function link(id, written, rows, children = []) {
    stored.set(id, { rows, children })
    const [height, items] = children.length > 0 ? [1, children] : [0, rows]
    const count = children.reduce((sum, child) => sum + child.count, rows.length)
    return {
      id: Buffer.from(id),
      key: items[0].key,
      last: items.at(-1).last ?? items.at(-1).key,
      count,
      height,
      dot: written,
    }
  }
  const loadUnlessLost = async ({ id, unwritten }) => unwritten ?? stored.get(String(id))
  const chunks = { load: loadUnlessLost, loadUnlessLost, atHand: () => undefined }
  const state = (generation, context, leaves) => ({
    ...decodeState(chunks),
    generation,
    context,
    rows: new Tree(chunks, link(`top ${generation}`, context[0], [], leaves)),
  })

  // The far side has deleted c, and has heard both that a third writer added a1 and that it was deleted.
  const theirs = state(1, [far, third, first], [link('ab', first, [row('a'), row('b')]), link('d', far, [row('d')])])
  const ours = state(
    2,
    [near, third, first],
    [
      link('new ab', near, [row('a'), row('a1', third), row('a2', near), row('b')]),
      link('cd', first, [row('c'), row('d')]),
    ],
  )
  stored.delete('ab')
  const { rows } = await mergeStates({ coverageOf: ({ dots }) => coverage(dots) }, [theirs, ours])
  expect((await Array.fromAsync(rows.rows())).map((each) => String(each.key))).toEqual(['a', 'a2', 'b', 'd'])
})
