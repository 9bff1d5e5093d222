import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { ANTICLOCKWISE, Circle, CLOCKWISE } from '../../src/ring/circle.ts'
import { advance, comesBefore, inArc, splitArc } from '../../src/ring/id.ts'
import { arcs, holds, ids } from '../support/properties.js'

const distance = (from, to) => BigInt.asUintN(256, BigInt(`0x${to}`) - BigInt(`0x${from}`))

test('an arc has the ids that arithmetic modulo 2^256 says it has', () => {
  const property = fc.property(arcs, ids, (arc, id) => {
    const first = advance(arc.after, 1n)
    expect(inArc(id, arc)).toBe(distance(first, id) <= distance(first, arc.through))
  })
  return holds(property, 2000)
})

test('ids are ordered by their distance clockwise from any origin', () => {
  const property = fc.property(ids, ids, ids, (origin, a, b) => {
    expect(comesBefore(origin, a, b)).toBe(distance(origin, a) < distance(origin, b))
  })
  return holds(property, 2000)
})

test('the parts of a split arc hold each of its ids once, and no other', () => {
  const property = fc.property(arcs, fc.integer({ min: 1, max: 16 }), ids, (arc, count, id) => {
    expect(splitArc(arc, count).filter((part) => inArc(id, part))).toHaveLength(Number(inArc(id, arc)))
  })
  return holds(property, 2000)
})

test('a circle walks its positions in ring order, after any additions and removals', () => {
  const steps = fc.array(fc.record({ host: fc.nat(5), from: fc.option(ids) }), { maxLength: 40 })
  const property = fc.property(fc.uniqueArray(ids, { minLength: 12, maxLength: 12 }), steps, (places, changes) => {
    const hosts = Array.from({ length: 6 }, (_, host) => [0, 6].map((offset) => ({ host, id: places[host + offset] })))
    const circle = new Circle()
    const present = new Set()
    for (const { host, from } of changes) {
      if (present.delete(hosts[host])) circle.remove(hosts[host])
      else {
        present.add(hosts[host])
        circle.add(hosts[host])
      }
      if (from === null) continue
      const expected = [...present].flat().sort((a, b) => (distance(from, a.id) < distance(from, b.id) ? -1 : 1))
      for (const direction of [CLOCKWISE, ANTICLOCKWISE]) {
        const seen = []
        circle.walk(from, direction, (position) => seen.push(position) > 0)
        expect(seen).toEqual(direction === CLOCKWISE ? expected : expected.toReversed())
      }
    }
  })
  return holds(property)
})
