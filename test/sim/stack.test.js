import { afterEach, expect, test, vi } from 'vitest'
import { LossList } from '../../src/dhash/custody/loss-list.ts'
import { DHash } from '../../src/dhash/dhash.ts'
import { RecordStore } from '../../src/records/store.ts'
import { replayCommand, simulate } from '../../src/sim/index.ts'
import { SimulatedFiles } from '../../src/sim/stack/file-system.ts'
import { Repinner } from '../../src/tables/repinner.ts'
import { AgreedClock } from '../../src/time/agreed-clock.ts'

afterEach(() => vi.restoreAllMocks())

/** The first few, and then some that have found a fault. */
const SEEDS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 215, 231, 474, 553, 620, 840, 879, 898, 935, 1232, 1239, 1945]

test.for(SEEDS)('whole-stack history %i keeps every promise', async (seed) => {
  const { violations } = await simulate('stack', { seed })
  expect(violations, `Replay it with: ${replayCommand('stack', { seed })} --trace`).toEqual([])
})

test.for([1, 3, 6])('whole-stack history %i is the same each time', async (seed) => {
  expect(await simulate('stack', { seed })).toEqual(await simulate('stack', { seed }))
})

/** Puts another method in a class's place. It is given the real one first. */
function replace(Class, name, body) {
  const real = Reflect.get(Class.prototype, name)
  vi.spyOn(Class.prototype, name).mockImplementation(function (...given) {
    return body.call(this, (...passed) => real.apply(this, passed), ...given)
  })
}

/** Each takes one safeguard out. The seeds are histories with the workload and the faults in which it can matter. */
const SABOTAGE = {
  'a state that may be stale is passed off as current': [
    [9, 22, 25, 26, 1, 2, 3, 5, 10, 11, 12, 14],
    /not marked stale|passed off as current/,
    () => replace(DHash, 'getState', async (real, ...given) => ({ state: (await real(...given)).state })),
  ],
  'a context forgets its oldest writers': [
    [676, 703, 799, 867, 1072, 1284, 1556, 1838, 301, 454],
    /has come back|passed off as current/,
    () => replace(RecordStore, 'shorten', async (real, ...given) => ({ ...(await real(...given)), archives: [] })),
  ],
  'each node believes its own clock': [
    [22, 186, 469, 754, 63, 133, 180, 270, 283, 365, 381, 420],
    // A value that has expired early is missing.
    /time left to live|snapshot went early|is missing from an answer/,
    () => {
      replace(AgreedClock, 'wallMs', function () {
        return this.machine.wallMs()
      })
      replace(AgreedClock, 'provenAgeMs', function (_real, atMs) {
        return Math.max(0, this.machine.wallMs() - atMs)
      })
    },
  ],
  'a pull flushes nothing': [
    [6, 20, 24, 40, 19, 23, 43, 45, 60, 81],
    /is damaged|gone back/,
    () => replace(SimulatedFiles, 'flush', async () => {}),
  ],
  'a collection passes over files': [
    [3, 9, 10, 12, 17, 37, 51, 57],
    /"not found" is false|cannot be read/,
    () => replace(Repinner, 'file', async () => {}),
  ],
  'no host reports a loss': [
    [15, 32, 42, 4, 8, 13, 17, 18, 21, 49],
    /health does not say so/,
    () => replace(LossList, 'merge', () => []),
  ],
}

test.for(Object.keys(SABOTAGE))('the whole-stack simulator notices when %s', async (rule) => {
  const [likely, complaint, sabotage] = SABOTAGE[rule]
  sabotage()
  // Any change to the code shifts the histories, though each keeps its workloads and its kinds of fault.
  let found = ''
  for (const seed of likely) {
    found ||= (await simulate('stack', { seed })).violations.find((violation) => complaint.test(violation)) ?? ''
  }
  expect(found).toMatch(complaint)
})
