import { InvalidInputError } from '../../errors.ts'
import { MINUTE_MS } from '../../limits.ts'
import type { Host } from '../../ring/member.ts'
import { isOneWay } from '../overlays/methods.ts'
import { isOther, OVERLAYS, type OverlayName, type SimInput } from '../scenarios/input.ts'
import { failHosts, type Deployment } from './deployment.ts'
import { checkedSize, deployOverlay } from './overlay-deployment.ts'
import { deployRing } from './ring-deployment.ts'
import { LOOKUP_GAP_MS, lookUp, type Outcome } from './workload.ts'

const [FEWEST_HOSTS, MOST_HOSTS] = [64, 4096]
/** A multiple of each of the usual ring sizes, so that every key is looked up equally often. */
const LOOKUPS = MOST_HOSTS
const DEAD_SHARE = 0.1

/** What is measured, and the heading of each. */
export const MEASURES = {
  hops: 'hops',
  messages: 'messages',
  latencyMs: 'latency, ms',
  meanState: 'state, mean',
  mostState: 'state, most',
  busiestLoad: 'busiest load',
  success: 'success, 10% dead',
} as const

export type Measure = keyof typeof MEASURES

/** One design at one size. docs/lookups.md defines each measure. */
export interface Comparison extends Record<Measure, number> {
  overlay: OverlayName
  nodes: number
}

/** `nodes` is the largest size. */
export type CompareInput = Pick<SimInput, 'seed' | 'nodes' | 'lookups' | 'dimensions'>

/** Measures every design at every size, and gives each result as it comes. */
export async function* compare(input: CompareInput): AsyncGenerator<Comparison> {
  const { nodes: largest = MOST_HOSTS } = input
  if (largest < FEWEST_HOSTS || largest > MOST_HOSTS)
    throw new InvalidInputError(`With --compare, --nodes is the largest size, from ${FEWEST_HOSTS} to ${MOST_HOSTS}.`)
  checkedSize('can', { ...input, nodes: largest })
  for (const overlay of OVERLAYS) {
    for (let nodes = FEWEST_HOSTS; nodes < largest; nodes *= 4) yield measure({ ...input, overlay, nodes })
    yield measure({ ...input, overlay, nodes: largest })
  }
}

/** Puts one design through the workload that all are given: first whole, and then with a tenth of its hosts dead. */
export async function measure(input: CompareInput & Pick<Comparison, 'overlay' | 'nodes'>): Promise<Comparison> {
  const { seed, overlay, nodes, lookups = LOOKUPS } = input
  const deployment: Deployment = await (isOther(overlay) ? deployOverlay(overlay, input) : deployRing(input))
  const { timeline, network, violations } = deployment.world
  const run = (): Promise<Outcome> =>
    lookUp(deployment, {
      seed,
      lookups,
      keys: nodes,
      gapMs: () => LOOKUP_GAP_MS,
      passes: (key, owner) => owner !== undefined && deployment.holders(key).includes(owner),
    })

  // Once upkeep has stopped and its last calls are answered, every message that is counted belongs to a lookup.
  await deployment.freeze()
  await timeline.run(MINUTE_MS)
  const states = deployment.readers().map((reader) => reader.state())
  const served = new Map<Host, number>()
  const callsBefore = network.calls
  let replies = 0
  network.onReply = (host, method) => {
    served.set(host, (served.get(host) ?? 0) + 1)
    if (!isOneWay(method)) replies++
  }
  const whole = await run()
  // A flood goes on after its reader has an answer.
  await timeline.run(MINUTE_MS)
  const messages = network.calls - callsBefore + replies
  network.onReply = undefined

  failHosts(deployment, DEAD_SHARE)
  const stricken = await run()
  if (violations.length > 0) throw new Error(`With ${nodes} hosts of ${overlay}, ${violations[0]}`)
  return {
    overlay,
    nodes,
    hops: whole.meanHops,
    messages: messages / lookups,
    latencyMs: whole.meanMs,
    meanState: states.reduce((sum, state) => sum + state) / states.length,
    mostState: Math.max(...states),
    busiestLoad: Math.max(0, ...served.values()) / lookups,
    success: stricken.passed / lookups,
  }
}
