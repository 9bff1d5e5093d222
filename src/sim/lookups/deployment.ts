import type { Router } from '../../chord/routing.ts'
import { SECOND_MS } from '../../limits.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import type { Id } from '../../ring/id.ts'
import type { Host } from '../../ring/member.ts'
import { sample } from '../../time/clock.ts'
import type { World } from '../world.ts'

/** The Chord paper's hosts stabilize every 15 to 45 seconds, and those of the other designs are given the same. */
export const UPKEEP_MS = 30 * SECOND_MS

/** A host that makes lookups. */
export interface Reader extends Router {
  readonly host: Host
  /**
   * The size of its routing state: one for each other host that it knows, and one for each key that it lists for a
   * host.
   */
  state(): number
}

/** One lookup design, running on simulated hosts. Only the experiment has this view of them all. */
export interface Deployment {
  readonly world: World
  /** The hosts that the deployment began with, live or not. */
  readonly hosts: Host[]
  /** A host that the design cannot do without. */
  readonly server?: Host | undefined
  /** The live hosts that can make lookups. */
  readers(): Reader[]
  /** The live hosts that have a copy of the key. */
  holders(key: Id): Host[]
  /** Whether a lookup kept the design's promise. `owner` is the host where it ended, or `undefined` if it failed. */
  isRight(key: Id, owner: Host | undefined): boolean
  /** Stops all upkeep. The hosts still answer. */
  freeze(): Promise<void>
  crash(hosts: Host[]): void
}

export function keyAt(seed: number, index: number): Id {
  return toHex(sha256(`${seed}/${index}`))
}

/** Stops a share of the hosts at once. It spares the server, or else one reader so that somebody is left to ask. */
export function failHosts(deployment: Deployment, share: number): void {
  const { world, hosts, server } = deployment
  const spared = server ?? world.timeline.pick(deployment.readers())!.host
  const mortal = hosts.filter((host) => host !== spared)
  deployment.crash(sample(world.timeline, mortal, Math.round(share * hosts.length)))
}
