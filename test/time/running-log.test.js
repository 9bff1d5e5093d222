import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { DAY_MS, MINUTE_MS } from '../../src/limits.ts'
import { MAX_TIME_MARKS } from '../../src/time/limits.ts'
import { RunningLog } from '../../src/time/running-log.ts'
import { holds } from '../support/properties.js'

const HOUR_MS = 60 * MINUTE_MS

test('no age is longer than the time that was run since, however the clock jumps', () => {
  const spell = fc.record({
    runsMs: fc.integer({ min: 1, max: DAY_MS }),
    jumpMs: fc.oneof(
      { weight: 9, arbitrary: fc.integer({ min: -HOUR_MS, max: 400 * DAY_MS }) },
      { weight: 1, arbitrary: fc.integer({ min: -400 * DAY_MS, max: 0 }) },
    ),
  })
  return holds(
    fc.property(fc.array(spell, { minLength: 150, maxLength: 200 }), (spells) => {
      let [now, wallMs] = [0, Date.UTC(2030, 0)]
      const log = new RunningLog(() => now)
      const dates = []
      for (const { runsMs, jumpMs } of spells) {
        for (const [stepMs, ranMs] of [
          [jumpMs, 0],
          [runsMs, runsMs],
        ]) {
          now += ranMs
          log.note((wallMs += stepMs))
          dates.push({ atMs: wallMs, madeAt: now })
        }
      }
      expect(dates.filter(({ atMs, madeAt }) => log.ageMs(atMs) > now - madeAt)).toEqual([])
      expect(log.state().marks.length).toBeLessThanOrEqual(MAX_TIME_MARKS)
    }),
    50,
  )
})

test('a host that runs for an hour a day for years proves most of each age', () => {
  let saved
  let log
  const dateOf = (day) => Date.UTC(2030, 0) + day * DAY_MS
  for (let day = 0; day < 2000; day++) {
    let now = 0
    log = new RunningLog(() => now, saved)
    log.note(dateOf(day))
    now = HOUR_MS
    saved = log.state()
  }
  for (const days of [1, 7, 30, 365, 2000]) {
    expect(log.ageMs(dateOf(2000 - days))).toBeGreaterThanOrEqual(0.7 * days * HOUR_MS)
    expect(log.ageMs(dateOf(2000 - days))).toBeLessThanOrEqual(days * HOUR_MS)
  }
})
