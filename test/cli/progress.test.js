import { expect, test } from 'vitest'
import { transferLine } from '../../src/cli/progress.ts'

const MIB = 2 ** 20
const half = { done: 512 * MIB, total: 1024 * MIB }

test.each([
  ['half way', half, 90_000, 80, 'Adding ██████████░░░░░░░░░░  50%  512 MiB of 1 GiB, 5.69 MiB/s, 1m31s left'],
  ['on a narrow terminal', half, 4000, 50, 'Adding  50%  512 MiB of 1 GiB, 128 MiB/s, 4s left'],
  ['too early for a rate', half, 10, 50, 'Adding  50%  512 MiB of 1 GiB'],
  ['past its estimate', { done: 2 * MIB, total: MIB }, 1000, 50, 'Adding 100%  2 MiB of 1 MiB, 2 MiB/s'],
  ['of unknown size', { done: 3 * MIB }, 1000, 80, 'Adding 3 MiB, 3 MiB/s'],
])('a transfer %s has a line that fits', (_name, reading, elapsedMs, columns, line) => {
  expect(transferLine('Adding', reading, elapsedMs, columns)).toBe(line)
})
