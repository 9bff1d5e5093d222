// What a ring of real processes costs while nobody uses it.
import { setTimeout as sleep } from 'node:timers/promises'
import { startRing, untilSettled } from '../harness/cli.js'
import { KiB } from '../harness/content.js'
import { startSystem } from '../harness/remote.js'
import { usageOver } from '../harness/usage.js'

const COPIES = 3
const MAX_KB_PER_SECOND = 2
const MAX_CORE_PERCENT = 1

/** The pause lets the work that follows a write end. The window spans two rounds of sync and six of stabilization. */
const FULL = { members: 16, totals: [10_000, 100_000], pauseMs: 20_000, windowMs: 120_000 }
const SMALL = { members: 4, totals: [100, 1000], pauseMs: 2000, windowMs: 20_000 }

export async function idle({ workspace, small }) {
  const { members, totals, pauseMs, windowMs } = small ? SMALL : FULL
  const { nodes } = await startRing(workspace, members)
  const invite = await nodes[0].ask(['invite', '--role', 'writer'])

  const rows = []
  for (const [stage, total] of totals.entries()) {
    console.error(`  ${total} blocks`)
    const writer = await startSystem(workspace, 'ringstore-client')
    await writer.call('connect', invite)
    await writer.call('putBlocks', { seed: `idle ${stage}`, count: total - (totals[stage - 1] ?? 0), blockBytes: KiB })
    await writer.stop()
    await untilSettled(nodes)
    await checkHeld(nodes, COPIES * total * KiB)
    await sleep(pauseMs)

    const usage = await usageOver(
      nodes.map(({ pid }) => pid),
      windowMs,
    )
    await untilSettled(nodes)
    const ring = `${members} idle nodes, ${total.toLocaleString('en')} blocks`
    const [sent, busy] = [
      usage.map((node) => node.sentBytesPerSecond / 1000),
      usage.map((node) => node.coreShare * 100),
    ]
    rows.push(
      ...rowsOf(`${ring}: sent`, 'KB/s', sent, MAX_KB_PER_SECOND),
      ...rowsOf(`${ring}: share of a core`, '%', busy, MAX_CORE_PERCENT),
    )
  }
  return rows
}

async function checkHeld(nodes, leastBytes) {
  let heldBytes = 0
  for (const node of nodes) heldBytes += JSON.parse(await node.ask(['status', '--json'])).storedBytes
  if (heldBytes < leastBytes)
    throw new Error(`The ring holds ${heldBytes} bytes, and should hold at least ${leastBytes}.`)
}

function rowsOf(work, unit, figures, max) {
  return [
    { work: `${work}, worst node`, unit, ours: [Math.max(...figures)], max },
    { work: `${work}, mean`, unit, ours: [figures.reduce((sum, figure) => sum + figure) / figures.length] },
  ]
}
