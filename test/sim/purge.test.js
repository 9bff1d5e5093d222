import { expect, test } from 'vitest'
import { replayCommand, simulate } from '../../src/sim/index.ts'

test.for([1, 2])('purge history %i frees what it should, and nothing else or sooner', async (seed) => {
  const { violations } = await simulate('purge', { seed })
  expect(violations, `Replay it with: ${replayCommand('purge', { seed })} --trace`).toEqual([])
})
