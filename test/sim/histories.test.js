import { afterEach, expect, test, vi } from 'vitest'
import { Detector } from '../../src/chord/detector.ts'
import { Search } from '../../src/dhash/client/search.ts'
import { Write } from '../../src/dhash/client/write.ts'
import { Holdings } from '../../src/dhash/host/holdings.ts'
import { Placement } from '../../src/dhash/placement.ts'
import { Handoff } from '../../src/dhash/repair/handoff.ts'
import { Sync } from '../../src/dhash/repair/sync.ts'
import { Reclaimer } from '../../src/host/reclaimer.ts'
import { Author } from '../../src/records/author.ts'
import { openRecord } from '../../src/records/kind.ts'
import { RecordState } from '../../src/records/pb/records.ts'
import { newestFirst } from '../../src/records/versions.ts'
import { replayCommand, simulate } from '../../src/sim/index.ts'
import { Timeline } from '../../src/sim/timeline.ts'

afterEach(() => vi.restoreAllMocks())

test.for([2, 4, 5, 6, 13, 18])('fault history %i keeps every promise', async (seed) => {
  const { violations, figures } = await simulate('faults', { seed })
  expect(violations, `Replay it with: ${replayCommand('faults', { seed })} --trace`).toEqual([])
  expect(figures.found).toBeGreaterThan(0)
})

test('the same seed gives the same run, and another seed another', async () => {
  const first = await simulate('faults', { seed: 2 })
  expect(await simulate('faults', { seed: 2 })).toEqual(first)
  expect((await simulate('faults', { seed: 5 })).figures.calls).not.toBe(first.figures.calls)
})

const replace = (Class, name, body) => vi.spyOn(Class.prototype, name).mockImplementation(body)

/** Each breaks one rule. The seed is a history in which that rule matters. */
const SABOTAGE = {
  'one copy is enough to acknowledge a write': [7, /was told of 1 copies/, () => replace(Write, 'needed', () => 1)],
  'any "no" proves absence': [10, /does not exist/, () => replace(Search, 'shortfall', () => 0)],
  'a joiner pushes a host out of the scope at once': [
    6,
    /does not exist/,
    () => {
      replace(Placement, 'scope', function (successors) {
        return successors.slice(0, 2 * this.replicas)
      })
      replace(Search, 'shortfall', function (scope) {
        return Math.max(0, scope.filter((member) => !this.counts(member)).length - 1)
      })
    },
  ],
  'a copy is dropped without asking the holders': [
    7,
    /dropped .* and left only/,
    () => replace(Handoff, 'offer', async (_, batch) => batch.map(() => true)),
  ],
  'copies are never handed on': [7, /its holders are|is still/, () => replace(Handoff, 'run', async () => {})],
  'holders never pull from each other': [
    10,
    /its holders are/,
    () => replace(Sync, 'perform', async (_, tasks) => tasks.every((task) => (task.done = true))),
  ],
  'a holder keeps only the last of concurrent writes': [
    7,
    /has vanished/,
    () =>
      replace(Holdings, 'pruned', (key, state) => {
        if (!key.endsWith('01')) return state
        const record = openRecord(state)
        return RecordState.encode({ ...record, versions: newestFirst(record.versions).slice(0, 1) })
      }),
  ],
  'a write that is tried again is a new version': [
    18,
    /has come back/,
    () => replace(Author, 'takeFailed', () => undefined),
  ],
  'a block is reclaimed as soon as any of its pins ends': [
    7,
    /was never removed, and has lost/,
    () =>
      replace(Reclaimer, 'empty', async function (pin) {
        const { holdings } = this.parts
        for (const { key } of await holdings.engine.find(`00${pin}`, undefined, 100))
          await holdings.rewrite(key, () => undefined)
      }),
  ],
  'silent and lost hosts are never tried again': [7, /has the list/, () => replace(Detector, 'suspect', () => {})],
}

/** A ring that never converges is simulated for two hours, which takes a minute. Small ones need far less than this. */
function waitLess() {
  const until = Reflect.get(Timeline.prototype, 'until')
  replace(Timeline, 'until', function (condition, withinMs, stepMs) {
    return until.call(this, condition, Math.min(withinMs, 600_000), stepMs)
  })
}

test.for([7, 10])('with no rule broken, fault history %i converges within the shorter wait', async (seed) => {
  waitLess()
  expect((await simulate('faults', { seed })).violations).toEqual([])
})

test.for(Object.keys(SABOTAGE))('the simulator notices when %s', async (rule) => {
  const [first, complaint, sabotage] = SABOTAGE[rule]
  sabotage()
  if (/its holders are|has the list/.test(complaint.source)) waitLess()
  // Any change to the code shifts the histories, so the next few are tried too.
  let found = ''
  for (let seed = first; found === '' && seed < first + 40; seed++) {
    found = (await simulate('faults', { seed })).violations.find((violation) => complaint.test(violation)) ?? ''
  }
  expect(found).toMatch(complaint)
})
