import { DAY_MS } from '../../limits.ts'
import type { Id } from '../../ring/id.ts'
import type { Host } from '../../ring/member.ts'
import { keyAt, type Deployment } from './deployment.ts'

/** An ultrapeer remembers ten seconds of queries at this rate. */
export const LOOKUP_GAP_MS = 10

export interface Workload {
  seed: number
  lookups: number
  /** The lookups go through so many keys in turn. */
  keys: number
  /** The wait before the next lookup begins. */
  gapMs(): number
  /** Judges a lookup as it ends, at a host or by failing. */
  passes(key: Id, owner: Host | undefined): boolean
}

/** The means are over the lookups that ended at a host. */
export interface Outcome {
  passed: number
  meanHops: number
  meanTimeouts: number
  meanMs: number
}

/** Makes lookups from live hosts at random, and waits for them all. */
export async function lookUp(deployment: Deployment, workload: Workload): Promise<Outcome> {
  const { timeline, onError } = deployment.world
  const total = { passed: 0, routes: 0, hops: 0, timeouts: 0, ms: 0 }

  async function one(key: Id): Promise<void> {
    const startedAt = timeline.now()
    const route = await timeline.pick(deployment.readers())!.lookup(key).catch(onError)
    if (workload.passes(key, route?.owner.host)) total.passed++
    if (route === undefined) return
    total.routes++
    total.hops += route.hops
    total.timeouts += route.timeouts
    total.ms += timeline.now() - startedAt
  }

  const running: Promise<void>[] = []
  for (let index = 0; index < workload.lookups; index++) {
    running.push(one(keyAt(workload.seed, index % workload.keys)))
    await timeline.run(workload.gapMs())
  }
  await timeline.finish(Promise.all(running), DAY_MS)
  const mean = (sum: number): number => sum / Math.max(total.routes, 1)
  return {
    passed: total.passed,
    meanHops: mean(total.hops),
    meanTimeouts: mean(total.timeouts),
    meanMs: mean(total.ms),
  }
}
