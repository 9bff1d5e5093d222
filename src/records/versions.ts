// How a record's versions replace one another. Each write is named by a dot, and carries a context: the writes that its
// author had seen. A version is replaced once another's context covers its dot. Versions that do not cover each other
// are concurrent, and all stay.

import { compare } from 'uint8arrays/compare'
import { openChain } from '../access/chain.ts'
import { toHex } from '../ring/hash.ts'
import type { Lifetimes } from '../time/ring-clock.ts'
import { Claim, type ArchiveLink, type Dot, type Endorsement, type Version } from './pb/records.ts'

export type { ArchiveLink, Dot }

/** The writes that someone has seen. */
export interface Context {
  /** For each of the recent writers, its last write. */
  dots: Dot[]
  /** The writers from before those. */
  archives: ArchiveLink[]
  /**
   * How many dots, from the start of `dots`, name the versions that were actually read. These are never archived,
   * because holders read no archives, and need these dots to drop the replaced versions.
   */
  direct: number
}

export const NOTHING_SEEN: Context = { dots: [], archives: [], direct: 0 }

/** A version with its claim decoded. */
export interface OpenedVersion extends Version, Omit<Claim, 'dot'> {
  dot: Dot
  /** Older versions that holders still keep beside this one, because only its archives show that it replaces them. */
  outlived?: Dot[]
}

export function openVersion(version: Version): OpenedVersion {
  const { dot, ...claim } = Claim.decode(version.claim)
  if (dot === undefined) throw new Error('a version has no dot')
  return { ...version, ...claim, dot }
}

export function nameOfDot({ actor, counter }: Dot): string {
  return `${toHex(actor)} ${counter}`
}

export function isDeletion({ valueHash }: OpenedVersion): boolean {
  return valueHash.length === 0
}

/** When a version expires, which may be never. */
export function expiryOf({ dot, expiresAtMs }: OpenedVersion, clock: Pick<Lifetimes, 'endOf'>): number {
  return expiresAtMs === 0 ? Infinity : clock.endOf(dot.atMs, expiresAtMs)
}

export function hasExpired(version: OpenedVersion, clock: Lifetimes): boolean {
  return expiryOf(version, clock) <= clock.wallMs()
}

/** When a record was last written or renewed. */
export function renewedAtMs(versions: OpenedVersion[]): number {
  return versions.reduce((newest, { dot }) => Math.max(newest, dot.atMs), 0)
}

/** For each actor, its last write among the dots. */
function latest(dots: Dot[]): Map<string, Dot> {
  const byActor = new Map<string, Dot>()
  for (const dot of dots) {
    const actor = toHex(dot.actor)
    if (dot.counter > (byActor.get(actor)?.counter ?? 0)) byActor.set(actor, dot)
  }
  return byActor
}

/**
 * Returns a test of whether a context covers a dot. An actor writes again only after replacing its last write, so
 * covering one of its dots covers all its earlier ones.
 */
export function coverage(context: Dot[]): (dot: Dot) => boolean {
  const byActor = latest(context)
  return ({ actor, counter }) => counter <= (byActor.get(toHex(actor))?.counter ?? 0)
}

/** The versions that no other's context covers, each once, in the order of their claims. */
export function survivors(versions: OpenedVersion[]): OpenedVersion[] {
  const sorted = versions.toSorted(
    (a, b) =>
      compare(a.claim, b.claim) ||
      // A holder may have dropped a value that it took to be expired. One that kept it is believed.
      Number(a.value === undefined) - Number(b.value === undefined) ||
      compare(a.signature, b.signature),
  )
  const distinct: OpenedVersion[] = []
  for (const version of sorted) {
    const last = distinct.at(-1)
    if (last === undefined || compare(last.claim, version.claim) !== 0) distinct.push(version)
    else if (version.endorsements.length > 0) distinct[distinct.length - 1] = endorsedBy(last, version.endorsements)
  }
  const covered = coverage(distinct.flatMap(({ context }) => context))
  const left = distinct.filter(({ dot }) => !covered(dot))
  // Honest writes cannot all replace each other. If forged ones do, they all stay.
  return left.length > 0 ? left : distinct
}

/** The version with these endorsements too, and one for each device. It is the same object if it has them all already. */
export function endorsedBy(version: OpenedVersion, more: Endorsement[]): OpenedVersion {
  const all = [...version.endorsements, ...more].sort(
    (a, b) => compare(a.signer, b.signer) || compare(a.signature, b.signature),
  )
  const byDevice = Map.groupBy(all, ({ signer }) => openChain(signer).author.device)
  const endorsements = [...byDevice.values()].map(([first]) => first!)
  const same =
    endorsements.length === version.endorsements.length &&
    endorsements.every((each, at) => each === version.endorsements[at])
  return same ? version : { ...version, endorsements }
}

/** What a write needs in order to replace these versions, and any that have one of the `unread` dots. */
export function contextOf(
  versions: Pick<OpenedVersion, 'dot' | 'context' | 'archives' | 'outlived'>[],
  unread: Dot[] = [],
): Context {
  const read = versions.flatMap(({ dot, outlived = [] }) => [dot, ...outlived])
  const direct = new Set(read.map(({ actor }) => toHex(actor)))
  const dots = [...latest([...read, ...unread, ...versions.flatMap(({ context }) => context)])]
    .sort(
      ([actorA, a], [actorB, b]) =>
        Number(direct.has(actorB)) - Number(direct.has(actorA)) || b.atMs - a.atMs || (actorA < actorB ? -1 : 1),
    )
    .map(([, dot]) => dot)
  return { dots, archives: distinctArchives(versions.flatMap(({ archives }) => archives)), direct: direct.size }
}

/** The versions that a context was made from, as far as `contextOf` needs them. */
export function writesOf({ dots, archives, direct }: Context): Pick<OpenedVersion, 'dot' | 'context' | 'archives'>[] {
  return dots.slice(0, direct).map((dot) => ({ dot, context: dots, archives }))
}

/** Each link once, the newest first. */
export function distinctArchives(links: ArchiveLink[]): ArchiveLink[] {
  return [...new Map(links.map((link) => [toHex(link.hash), link])).values()].sort(
    (a, b) => b.newestAtMs - a.newestAtMs || compare(a.hash, b.hash),
  )
}

/** The latest by its author's clock first, and ties broken alike everywhere. */
export function newestFirst(versions: OpenedVersion[]): OpenedVersion[] {
  return versions.toSorted((a, b) => b.dot.atMs - a.dot.atMs || compare(b.claim, a.claim))
}
