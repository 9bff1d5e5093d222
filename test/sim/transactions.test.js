import { afterEach, expect, test, vi } from 'vitest'
import { replayCommand, simulate } from '../../src/sim/index.ts'
import { PLANTED } from './transaction-faults.js'

afterEach(() => vi.restoreAllMocks())

test.for([1, 3, 4, 5, 7, 8])('history %i of transactions is strictly serializable', async (seed) => {
  const { violations, figures } = await simulate('transactions', { seed })
  expect(violations, `Replay it with: ${replayCommand('transactions', { seed })} --trace`).toEqual([])
  expect(figures.commits).toBeGreaterThan(0)
})

test.for(Object.keys(PLANTED))('the simulator notices when %s', async (rule) => {
  const { complaint, plant, from = 1 } = PLANTED[rule]
  plant()
  // Any change to the code shifts the histories, so it tries one after another.
  let found
  for (let seed = from; seed < from + 30 && found === undefined; seed++)
    found = (await simulate('transactions', { seed })).violations.find((violation) => complaint.test(violation))
  expect(found).toMatch(complaint)
})
