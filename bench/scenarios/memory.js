// The memory of idle nodes, and the peak of every process while one large file goes in through one node and out through another.
import { setTimeout as sleep } from 'node:timers/promises'
import { startRing } from '../harness/cli.js'
import { checkHash, contentOf, hashOf, MiB } from '../harness/content.js'
import { residentMiBOf } from '../harness/usage.js'

/** One more than the copies kept, so that no node can serve the file from its own disk. */
const ROLES = ['the node that adds', 'the node that reads', 'a third node', 'a fourth node']
const MAX_IDLE_MIB = 100
const MAX_TRANSFER_MIB = 200

export async function memory({ workspace, small }) {
  const file = { seed: 'memory', sizeBytes: (small ? 128 : 2048) * MiB }
  const { nodes } = await startRing(workspace, ROLES.length)
  await sleep(small ? 2000 : 30_000)
  const idleMiB = await Promise.all(nodes.map(({ pid }) => residentMiBOf(pid)))
  const add = await nodes[0].run(['add', '-'], { input: contentOf(file) })
  const cat = await nodes[1].run(['cat', add.output.trim()], { read: hashOf })
  checkHash('ringstore cat', cat.output, await hashOf(contentOf(file)))
  const peaks = await Promise.all(nodes.map((node) => node.stop()))

  const rowOf = (who, peakMiB) => ({
    work: `peak memory, ${file.sizeBytes / MiB} MiB in and out: ${who}`,
    unit: 'MiB',
    ours: [peakMiB],
    max: MAX_TRANSFER_MIB,
  })
  return [
    { work: 'memory of an idle node, the worst of four', unit: 'MiB', ours: [Math.max(...idleMiB)], max: MAX_IDLE_MIB },
    ...ROLES.map((role, index) => rowOf(role, peaks[index])),
    rowOf('`add`', add.peakMiB),
    rowOf('`cat`', cat.peakMiB),
  ]
}
