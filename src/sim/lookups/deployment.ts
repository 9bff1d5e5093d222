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
  /** What it keeps so that keys can be found: one for each other host, and one for each key that it lists for a host. */
  state(): number
}

/** One lookup design, running on simulated hosts. Only the experiment has this view of them all. */
export interface Deployment {
  readonly world: World
  /** Those that it began with. */
  readonly hosts: Host[]
  /** A host that the design cannot do without. */
  readonly server?: Host | undefined
  /** The live ones. */
  readers(): Reader[]
  /** The live hosts that have a copy of the key. */
  holders(key: Id): Host[]
  /** Whether a lookup did all that the design promises, by ending at this host or by failing. */
  isRight(key: Id, owner: Host | undefined): boolean
  /** Stops all upkeep. The hosts still answer. */
  freeze(): Promise<void>
  crash(hosts: Host[]): void
}

export function keyAt(seed: number, index: number): Id {
  return toHex(sha256(`${seed}/${index}`))
}

/** Stops a share of the hosts at once. It spares the server, or else one reader so that somebody is left to ask. */
export function strike(deployment: Deployment, share: number): void {
  const { world, hosts, server } = deployment
  const spared = server ?? world.timeline.pick(deployment.readers())!.host
  const mortal = hosts.filter((host) => host !== spared)
  deployment.crash(sample(world.timeline, mortal, Math.round(share * hosts.length)))
}
