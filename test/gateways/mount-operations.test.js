// Random file operations in a mount and in a real folder. MOUNT_SEEDS=1-200 runs other seeds than the usual few.
import { mkdir } from 'node:fs/promises'
import { afterAll, beforeAll, expect, onTestFailed, test } from 'vitest'
import { Workspace } from '../support/processes.js'
import { FileOperations, treeOf } from './support/file-operations.js'
import { mounted, outboxOf } from './support/mounts.js'

const STEPS = 150
const [first, last = first] = (process.env.MOUNT_SEEDS ?? '1-4').split('-').map(Number)
const seeds = Array.from({ length: last + 1 - first }, (_, index) => first + index)

const workspace = new Workspace()
let node

beforeAll(async () => (node = await workspace.startNode()))
afterAll(() => workspace.close())

test.for(seeds)('a mount and its volume end up as a real folder does, with seed %i', async (seed) => {
  const [volume, dir, real, pulled] = [
    `seed-${seed}`,
    ...['mount', 'real', 'pulled'].map((name) => workspace.path(name)),
  ]
  await Promise.all([node.text('volume', 'create', volume), mkdir(real)])
  const mount = await mounted(node, volume, dir)
  onTestFailed(async () => console.error(await mount.exited))
  const operations = new FileOperations(seed, dir, real)
  const story = () => operations.history.join('\n')
  // A file that is open may stay in the outbox, but a record goes when the volume has what it names.
  const unsent = () => outboxOf(node).filter((name) => !operations.hasOpenFiles || name.endsWith('.json'))
  try {
    for (let step = 0; step < STEPS; step++) {
      await operations.step()
      if (seed % 2 === 0 && operations.below(10) === 0) await expect.poll(unsent).toEqual([])
      if (operations.below(30) === 0) expect(await treeOf(dir), story()).toEqual(await treeOf(real))
    }
    await operations.closeAll()
    expect(await treeOf(dir), story()).toEqual(await treeOf(real))
  } finally {
    await operations.closeAll()
    await mount.kill('SIGINT')
  }
  expect(await mount.exited).toMatchObject({ status: 0, stderr: expect.not.stringContaining('warning') })
  await node.text('volume', 'pull', volume, pulled)
  expect(await treeOf(pulled), story()).toEqual(await treeOf(real))
})
