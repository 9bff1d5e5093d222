import { afterEach, expect, test, vi } from 'vitest'
import { Carrier } from '../../src/local/carrier.ts'
import { Outbox } from '../../src/local/outbox.ts'
import { Sweeper } from '../../src/local/sweeper.ts'
import { replayCommand, simulate } from '../../src/sim/index.ts'

afterEach(() => vi.restoreAllMocks())

test.for([1, 5])('history %i of local spaces keeps every promise', async (seed) => {
  const { violations, figures } = await simulate('local', { seed })
  expect(violations, `Replay it with: ${replayCommand('local', { seed })} --trace`).toEqual([])
  expect(figures.offlineWrites).toBeGreaterThan(0)
})

/** Each takes one safeguard out. */
const SABOTAGE = {
  "a send leaves out a file's blocks": [
    /"not found" is false|cannot be read|a local call/,
    () => vi.spyOn(Carrier.prototype, 'file').mockImplementation(async (cid) => cid),
  ],
  'a record that failed to be sent is taken for sent': [
    /is lost|has come back|is in step/,
    () =>
      vi
        .spyOn(Outbox.prototype, 'sendRecord')
        .mockImplementation(async (_address, { versions }) => ({ sent: versions })),
  ],
  'a sweep takes every block for garbage': [
    /a local call|is lost|cannot be read/,
    () => vi.spyOn(Sweeper.prototype, 'marker').mockImplementation(() => async () => true),
  ],
}

test.for(Object.keys(SABOTAGE))('the simulator of local spaces notices when %s', async (rule) => {
  const [complaint, sabotage] = SABOTAGE[rule]
  sabotage()
  let found = ''
  for (const seed of [1, 2, 3, 4, 5, 6])
    found ||= (await simulate('local', { seed })).violations.find((violation) => complaint.test(violation)) ?? ''
  expect(found).toMatch(complaint)
})
