import { expect, test } from 'vitest'
import { Leaps } from '../../src/time/leaps.ts'
import { MAX_LEAPS } from '../../src/time/limits.ts'

test('a span that several hosts have leapt over counts once, and not beyond the present', () => {
  const leaps = new Leaps('join')
  leaps.add([{ fromMs: 20, toMs: 50 }])
  leaps.add([
    { fromMs: 10, toMs: 30 },
    { fromMs: 90, toMs: 9000 },
    { fromMs: 0, toMs: NaN },
  ])
  leaps.endAt(100)
  expect([0, 40, 100].map((startMs) => leaps.timeBetween(startMs, 200))).toEqual([150, 140, 100])
})

test('leaps stay few, and forgetting their detail makes no age longer', () => {
  const leaps = new Leaps('join')
  for (let day = 0; day < 100; day++) leaps.add([{ fromMs: 24 * day, toMs: 24 * day + 8 }])
  expect(leaps.all).toHaveLength(MAX_LEAPS)
  for (let days = 1; days <= 100; days++)
    expect(leaps.timeBetween(24 * (100 - days), 2400)).toBe(16 * Math.min(days, MAX_LEAPS))
})

test('a lifetime stands still during each leap that it reaches, and one that is over stays over', () => {
  const leaps = new Leaps('drop')
  leaps.add([
    { fromMs: 10, toMs: 100 },
    { fromMs: 110, toMs: 200 },
  ])
  const ends = [10, 15, 25].map((endMs) => leaps.endOf(0, endMs))
  expect([...ends, leaps.endOf(50, 55), leaps.endOf(50, 1)]).toEqual([10, 105, 205, 105, 1])
})
