import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { agesFromMs, joinLateArrivals } from '../../src/tables/late-arrivals.ts'
import { MAX_LATE_ARRIVALS } from '../../src/tables/limits.ts'

const time = fc.integer({ min: 1, max: 1000 })
const arrival = fc
  .tuple(time, fc.nat(20), time)
  .map(([firstMs, length, wait]) => ({ firstMs, lastMs: firstMs + length, arrivedAtMs: firstMs + length + wait }))

test('a joined list is short, ages no commit, and does not depend on the order or on repeats', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(arrival, { maxLength: 60, size: 'max' }), async (arrivals) => {
      const joined = joinLateArrivals(arrivals)
      expect(joined.length).toBeLessThanOrEqual(MAX_LATE_ARRIVALS)
      expect(joinLateArrivals([...arrivals, ...arrivals].reverse())).toEqual(joined)
      for (const { firstMs, lastMs, arrivedAtMs } of arrivals)
        for (const atMs of [firstMs, lastMs]) expect(agesFromMs(joined, { atMs })).toBeGreaterThanOrEqual(arrivedAtMs)
    }),
  )
})

test('a device that sends late every day for years does not keep old commits young', () => {
  let joined = []
  for (let day = 1; day <= 1000; day++)
    joined = joinLateArrivals([...joined, { firstMs: day * 24, lastMs: day * 24 + 8, arrivedAtMs: day * 24 + 9 }])
  for (const days of [3, 30, 300, 900])
    expect(1000 * 24 - agesFromMs(joined, { atMs: (1000 - days) * 24 })).toBeGreaterThan((days * 24) / 3)
})
