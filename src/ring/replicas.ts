// What a member record says of the number of copies, `n`. protocols/dhash.md has the rules by which that changes.

import { MAX_REPLICAS } from '../limits.ts'

/**
 * The `n` that a host wants comes first. Any others are those that entries near it may still be placed by, so that
 * readers have to allow for them.
 */
export type StatedReplicas = readonly [wanted: number, ...former: number[]]

interface Stating {
  readonly replicas?: StatedReplicas | undefined
}

export function isReplicas(count: number): boolean {
  return Number.isInteger(count) && count >= 1 && count <= MAX_REPLICAS
}

/** A record that states nothing stands for the ring's founding `n`. */
export function statedBy({ replicas }: Stating, founding: number): StatedReplicas {
  return replicas ?? [founding]
}

/** What to put in a record. It is nothing in a ring that keeps its founding `n`. */
export function toState(wanted: number, former: readonly number[], founding: number): StatedReplicas | undefined {
  const others = [...new Set(former)].filter((count) => count !== wanted)
  return wanted === founding && others.length === 0 ? undefined : [wanted, ...others]
}

/** Whether the host has yet to finish its part in a change of `n`. */
export function isChanging({ replicas }: Stating): boolean {
  return replicas !== undefined && replicas.length > 1
}
