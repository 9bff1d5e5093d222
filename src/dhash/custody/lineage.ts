// The rules by which the ring counts an arc's copies. They do no I/O. protocols/custody.md has worked examples.
//
// A copy set says where some of an arc's writes are. Each `whole` host has all of them. Each write is also on
// `partialCopies` of the `partial` hosts, though nobody knows on which. An arc usually has one set, of whole hosts
// only.
import { sha256, toHex } from '../../ring/hash.ts'
import type { Lineage, Trustee } from '../pb/custody.ts'
import { MAX_LINEAGES, MAX_PARTIAL_HOSTS } from './limits.ts'

/**
 * What has become of a counted host. One that is `away` does not answer, and still has its place. One that has `left`
 * handed its copies on. The last three are gone: written off by the ring, given up by an operator, or back with an
 * empty store.
 */
export type Fate = 'live' | 'away' | 'left' | 'lost' | 'forgotten' | 'wiped'
export type FateOf = (trustee: Trustee) => Fate

/** How one arc stands now. */
export interface Situation {
  fateOf: FateOf
  /** The live hosts that should have a copy. One that is full misses writes, and is left out, so there may be none. */
  actingHolders: Trustee[]
  /** The hosts that take what the full ones cannot. */
  overflowHosts: Trustee[]
  /** `w`, or the number of hosts in a ring that has fewer. */
  quorum: number
}

export function isGone(fate: Fate): boolean {
  return fate === 'lost' || fate === 'forgotten' || fate === 'wiped'
}

export function nameOf({ host, life }: Trustee): string {
  return `${host}/${life}`
}

export function isAmong(trustees: Trustee[], { host, life }: Trustee): boolean {
  return trustees.some((other) => other.host === host && other.life === life)
}

export function trusteesOf({ whole, partial }: Lineage): Trustee[] {
  return [...whole, ...partial]
}

/** How many copies each entry is sure to have on the trustees that pass the test. */
export function copiesOn({ whole, partial, partialCopies }: Lineage, counts: (trustee: Trustee) => boolean): number {
  return whole.filter(counts).length + Math.max(0, partialCopies - partial.filter((one) => !counts(one)).length)
}

/** With none left, some entry may have lost every copy. */
export function copiesLeft(lineage: Lineage, fateOf: FateOf): number {
  return copiesOn(lineage, (trustee) => !isGone(fateOf(trustee)))
}

function isReachable(lineage: Lineage, fateOf: FateOf): boolean {
  return copiesOn(lineage, (trustee) => ['live', 'left'].includes(fateOf(trustee))) > 0
}

/** The same for every arc that lost these hosts at this time, and another if they come back and are lost again. */
export function lossIdOf(lineage: Lineage): string {
  const gone = trusteesOf(lineage).filter(({ writtenOff, wiped }) => writtenOff > 0 || wiped)
  return toHex(sha256(gone.map((trustee) => `${nameOf(trustee)}/${trustee.writtenOff}`).join())).slice(0, 16)
}

/** Equal for lineages that say the same. */
export function textOf(lineage: Lineage): string {
  const list = (trustees: Trustee[]): string =>
    trustees.map((trustee) => `${nameOf(trustee)}/${trustee.writtenOff}/${Number(trustee.wiped)}`).join()
  return `${list(lineage.whole)}|${list(lineage.partial)}|${lineage.partialCopies}`
}

/** The canonical form of a copy set: sorted, with no host twice, and no more partial copies than partial hosts. */
export function tidied({ whole, partial, partialCopies }: Lineage): Lineage {
  const sorted = (trustees: Trustee[]): Trustee[] =>
    trustees
      .filter((trustee, index) => !isAmong(trustees.slice(0, index), trustee))
      .sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1))
  const others = partialCopies === 0 ? [] : sorted(partial.filter((trustee) => !isAmong(whole, trustee)))
  return { whole: sorted(whole), partial: others, partialCopies: Math.min(partialCopies, others.length) }
}

/**
 * Brings an arc's copy sets up to date with its present acting holders.
 *
 * A set with no copy in reach stays as it is, since it says which hosts have to come back. So does a set that the
 * update would leave with no copy in reach: its one reachable copy would be pooled with those of absent hosts, and the
 * count could no longer show that it is safe. If every set stays, new writes go to other hosts, which begin a new set.
 */
export function advanced(lineages: Lineage[], situation: Situation): Lineage[] {
  const { fateOf, actingHolders, overflowHosts, quorum } = situation
  const current = lineages.map((lineage) => {
    const moved = isReachable(lineage, fateOf) ? followed(lineage, situation) : lineage
    return isReachable(moved, fateOf) ? moved : undefined
  })
  const next = lineages.map((lineage, index) => current[index] ?? lineage)
  if (current.every((lineage) => lineage === undefined) && next.length < MAX_LINEAGES)
    next.push(
      tidied({ whole: actingHolders, partial: overflowHosts, partialCopies: actingHolders.length === 0 ? quorum : 0 }),
    )
  return [...new Map(next.map((lineage) => [textOf(lineage), lineage])).values()]
}

/**
 * Updates one copy set. A whole host that is no longer an acting holder misses new writes, so it ceases to be whole.
 */
function followed(lineage: Lineage, { fateOf, actingHolders, overflowHosts, quorum }: Situation): Lineage {
  const whole = lineage.whole.filter((trustee) => isAmong(actingHolders, trustee))
  if (whole.length === actingHolders.length && whole.length >= quorum && overflowHosts.length === 0)
    return { whole, partial: [], partialCopies: 0 }

  const others = lineage.whole.filter((trustee) => !isAmong(actingHolders, trustee))
  // A host that is live or has left still has its entries, or has handed them on. Either way that is one partial copy.
  const handing = others.filter((trustee) => ['live', 'left'].includes(fateOf(trustee)))
  const absent = others.filter((trustee) => !handing.includes(trustee))
  // Absent hosts are struck off, unless the count would then fall below the `w` copies that every write has.
  const counted = whole.length + lineage.partialCopies + handing.length
  const needed = Math.min(Math.max(0, quorum - counted), absent.length)
  const partial = [
    ...lineage.partial,
    ...handing,
    ...(needed > 0 ? absent : []),
    ...actingHolders,
    ...overflowHosts,
  ].filter((trustee) => fateOf(trustee) !== 'left')
  const next = tidied({ whole, partial, partialCopies: lineage.partialCopies + handing.length + needed })
  return next.partial.length > MAX_PARTIAL_HOSTS ? lineage : next
}

/**
 * The hosts from which `self` has to fetch everything in order to be whole, or `undefined` if it is whole or cannot be.
 */
export function sourcesFor(
  self: Trustee,
  lineage: Lineage,
  { fateOf, actingHolders }: Situation,
): Trustee[] | undefined {
  if (
    isAmong(lineage.whole, self) ||
    !actingHolders.some(({ host }) => host === self.host) ||
    !isReachable(lineage, fateOf)
  )
    return undefined
  const whole = lineage.whole.find((trustee) => isAmong(actingHolders, trustee))
  if (whole !== undefined) return [whole]
  return trusteesOf(lineage).filter((trustee) => trustee.host !== self.host && fateOf(trustee) === 'live')
}

export function withWhole({ whole, partial, partialCopies }: Lineage, self: Trustee): Lineage {
  return tidied({ whole: [...whole, self], partial, partialCopies: partialCopies - Number(isAmong(partial, self)) })
}

/**
 * A proof of absence leaves up to `w` − 1 hosts unheard. Where fewer than `w` copies are left, those could be all that
 * have an entry, so the proof has to include these hosts.
 */
export function mustBeHeard(lineage: Lineage, fateOf: FateOf, quorum: number): Trustee[] {
  const left = copiesLeft(lineage, fateOf)
  if (left >= quorum) return []
  if (left === 0) return trusteesOf(lineage).filter((trustee) => fateOf(trustee) === 'lost')
  const there = (trustee: Trustee): boolean => ['live', 'away'].includes(fateOf(trustee))
  return lineage.whole.some(there) ? lineage.whole.filter(there) : lineage.partial.filter(there)
}
