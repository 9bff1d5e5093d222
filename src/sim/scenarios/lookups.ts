import { InvalidInputError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import { failHosts, type Deployment } from '../lookups/deployment.ts'
import { deployOverlay } from '../lookups/overlay-deployment.ts'
import { deployRing } from '../lookups/ring-deployment.ts'
import { LOOKUP_GAP_MS, lookUp, type Workload } from '../lookups/workload.ts'
import { isOther, type SimInput, type SimResult } from './input.ts'

/** The Chord paper makes one lookup a second. Faster lookups each meet the same churn, and make the run shorter. */
const LOOKUP_EVERY_MS = 40

/** The Chord paper's experiments, on any overlay: lookups when all is stable, after a mass failure, or under churn. */
export async function runLookups(input: SimInput): Promise<SimResult> {
  checkOptions(input)
  const { seed, overlay = 'one-hop', churn = 0, lookups = 10_000 } = input
  if (isOther(overlay)) {
    const deployment = await deployOverlay(overlay, input)
    await injure(deployment, input)
    return run(deployment, { seed, lookups, keys: deployment.hosts.length, gapMs: () => LOOKUP_GAP_MS })
  }
  const ring = await deployRing(input)
  await injure(ring, input)
  if (churn > 0) ring.churn(churn)
  // Without churn the time between lookups changes nothing, and only costs upkeep to simulate.
  const gapMs = (): number => (churn > 0 ? ring.world.timeline.exponential(LOOKUP_EVERY_MS) : 1)
  return run(ring, { seed, lookups, keys: lookups, gapMs })
}

function checkOptions(input: SimInput): void {
  const { overlay = 'one-hop', fail = 0, churn = 0 } = input
  const useless: (keyof SimInput)[] = isOther(overlay) ? ['positions', 'successors', 'churn'] : []
  if (overlay !== 'can') useless.push('dimensions')
  const given = useless.find((option) => input[option] !== undefined)
  if (given !== undefined) throw new InvalidInputError(`The ${overlay} overlay has no use for --${given}.`)
  if (fail > 0 && churn > 0)
    throw new InvalidInputError('A mass failure stops all upkeep, so it cannot be combined with churn.')
  if (fail === 0 && input.wait !== undefined)
    throw new InvalidInputError('--wait is the time for repair after a failure, so it needs --fail.')
}

/** The paper measures before any repair, so upkeep stops with the failure unless it is given time. */
async function injure(deployment: Deployment, { fail = 0, wait = 0 }: SimInput): Promise<void> {
  if (fail === 0) return
  if (wait === 0) await deployment.freeze()
  failHosts(deployment, fail)
  if (wait === 0) return
  await deployment.world.timeline.run(wait * SECOND_MS)
  await deployment.freeze()
}

async function run(deployment: Deployment, workload: Omit<Workload, 'passes'>): Promise<SimResult> {
  const { lookups } = workload
  const { passed, meanHops, meanTimeouts } = await lookUp(deployment, {
    ...workload,
    passes: (key, owner) => deployment.isRight(key, owner),
  })
  const figures = { lookups, wrong: lookups - passed, meanHops, meanTimeouts }
  return { figures, violations: deployment.world.violations }
}
