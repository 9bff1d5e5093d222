import { InvalidInputError } from '../../errors.ts'
import { DEFAULT_POSITIONS, DEFAULT_REPLICAS, MEMBER_CACHE_HOSTS } from '../../limits.ts'
import type { WorldSettings } from '../settings.ts'
import { World } from '../world.ts'

/** Positions in the whole ring. Past this a run no longer fits in memory. */
const MAX_RING_POSITIONS = 65_536
/** In a larger ring, every host's copy of every member would not fit in memory either. */
export const MAX_CACHING_HOSTS = 1024

/** The lookup designs. The first two are the shipped ring, with its member cache and without. */
export const OVERLAYS = ['one-hop', 'chord', 'can', 'flood', 'directory'] as const
export type OverlayName = (typeof OVERLAYS)[number]
/** A design that only the simulator has. It finds keys, and stores nothing. */
export type OtherOverlay = Exclude<OverlayName, 'one-hop' | 'chord'>

export function isOther(overlay: OverlayName): overlay is OtherOverlay {
  return overlay !== 'one-hop' && overlay !== 'chord'
}

/** The options of `ringstore sim`. */
export interface SimInput {
  seed: number
  nodes?: number
  /** The share of hosts that stop at once. */
  fail?: number
  /** Seconds of upkeep between that failure and the lookups. */
  wait?: number
  /** Joins a second, with as many voluntary leaves. */
  churn?: number
  positions?: number
  successors?: number
  replicas?: number
  zones?: number
  overlay?: OverlayName
  /** Of CAN's torus. */
  dimensions?: number
  lookups?: number
}

export interface SimResult {
  figures: Record<string, number>
  /** Each promise that was broken. */
  violations: string[]
  /** What was done to the ring, in order. */
  trace?: string[]
}

export function nodesOf({ nodes }: SimInput): number {
  if (nodes === undefined) throw new InvalidInputError('Say how many hosts to simulate, with --nodes.')
  return nodes
}

/** An empty world for the ring that the input describes, and its number of hosts. */
export function worldFor(input: SimInput, overrides: Partial<WorldSettings> = {}): { world: World; nodes: number } {
  const { seed, positions = DEFAULT_POSITIONS, successors, replicas = DEFAULT_REPLICAS, overlay } = input
  const settings = {
    positions,
    successors,
    replicas,
    zones: input.zones,
    cacheHosts: overlay === 'chord' ? 0 : MEMBER_CACHE_HOSTS,
    ...overrides,
  }
  const nodes = nodesOf(input)
  if (nodes * settings.positions > MAX_RING_POSITIONS) {
    throw new InvalidInputError(
      `A simulated ring can have ${MAX_RING_POSITIONS} positions. Give fewer --nodes or --positions.`,
    )
  }
  if (nodes > MAX_CACHING_HOSTS && settings.cacheHosts > 0) {
    throw new InvalidInputError(`With more than ${MAX_CACHING_HOSTS} hosts, this scenario needs --overlay chord.`)
  }
  if (settings.stores !== false && successors !== undefined && successors < 2 * replicas + 2) {
    throw new InvalidInputError(
      `With ${replicas} copies, a successor list must span ${2 * replicas + 2} hosts or more.`,
    )
  }
  return { world: new World(seed, settings), nodes }
}
