// The time from launching a process on a new folder until it serves a ring that already holds data.
import { startNode, startRing, untilSettled } from '../harness/cli.js'
import { checkHash, contentOf, hashOf, KiB, MiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'

const MEMBERS = 4
const MAX_SECONDS = 3

export async function join({ workspace, repeats, small }) {
  const { nodes, invite } = await startRing(workspace, MEMBERS)
  await nodes[0].ask(['add', '-'], contentOf({ seed: 'held', sizeBytes: (small ? 8 : 64) * MiB }))
  const probe = { seed: 'probe', sizeBytes: KiB }
  const cid = await nodes[0].ask(['add', '-'], contentOf(probe))
  const hash = await hashOf(contentOf(probe))

  const [rounds] = await inTurns(repeats, async () => {
    const start = performance.now()
    const joiner = await startNode(workspace, invite)
    const readySeconds = (performance.now() - start) / 1000
    const { output } = await joiner.run(['cat', cid], { read: hashOf })
    const servedSeconds = (performance.now() - start) / 1000
    checkHash('The new node', output, hash)
    // Each round starts from the same ring, with no handover still under way.
    await untilSettled([...nodes, joiner])
    await joiner.ask(['leave'])
    await untilSettled(nodes)
    return { readySeconds, servedSeconds }
  })
  const rowOf = (work, figure) => ({ work, unit: 's', ours: rounds.map((round) => round[figure]), max: MAX_SECONDS })
  return [rowOf('a new node is ready', 'readySeconds'), rowOf('a new node has served a `cat`', 'servedSeconds')]
}
