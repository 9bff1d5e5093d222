import { raceSignal } from 'race-signal'
import { waitUnless } from '../../chord/responsiveness.ts'
import { messageOf, NotAuthorizedError, UnavailableError, type HostFailure } from '../../errors.ts'
import { PAGE_ENTRIES } from '../../limits.ts'
import { fromHex } from '../../ring/hash.ts'
import type { Member } from '../../ring/member.ts'
import { isReplicas } from '../../ring/replicas.ts'
import type { Key, Label } from '../../storage/engine.ts'
import { Budget } from '../../time/budget.ts'
import { keyFromBytes } from '../entry.ts'
import { SCAN } from '../methods.ts'
import type { Parts } from '../parts.ts'
import { placementsFor } from '../placement.ts'
import { describeNeeded } from './must-hear.ts'
import { describeFailures, retryAdvice } from './scope-call.ts'

/** What all hosts together are asked for in one round, which bounds what the caller holds. */
const ROUND_ENTRIES = 4096
const HOSTS_AT_ONCE = 64

export interface Found {
  key: Key
  label: Label
  state: Uint8Array
}

/** What one host has sent and is yet to be merged, and where its next page starts. */
interface HostPages {
  member: Member
  found: Found[]
  last?: Label
  more: boolean
  damaged?: boolean
}

/**
 * Every entry whose label begins with the prefix, in label order, with its copies merged. Each host is asked about all
 * of its arcs at once. If an entry could be only on hosts that did not answer, it fails after giving the rest.
 */
export async function* scan(parts: Parts, prefix: Label, signal: AbortSignal | undefined): AsyncGenerator<Found> {
  const { ring, peers, kinds } = parts
  const members = await raceSignal(ring.members(), signal)
  const unheard = new Map<Member, unknown>()
  const slots = new Budget(HOSTS_AT_ONCE)
  const limit = Math.min(PAGE_ENTRIES, Math.ceil(ROUND_ENTRIES / members.length) + 4)
  // Each `n` that an entry may be placed by. Replies add any that this node has yet to hear of.
  const counts = new Set(members.flatMap((member) => parts.placement.statedBy(member)))
  // A silent host is waited for only if the list would be incomplete without it.
  const silent = members.filter((member) => ring.health(member) !== 'live')
  if (complete(parts, counts, silent)) for (const member of silent) unheard.set(member, 'did not answer')

  let sources = members
    .filter((member) => !unheard.has(member))
    .map((member): HostPages => ({ member, found: [], more: true }))
  const returning = members.filter(({ phase }) => phase === 'returning')
  const awaited = new Set<HostPages>()
  const needed = new Set<string>()
  const refill = async (source: HostPages): Promise<void> => {
    try {
      const next = await slots.run(1, () => page(parts, source.member, prefix, source.last, limit))
      // The list has gone on without this host.
      if (!source.more) return
      Object.assign(source, next)
      for (const host of next.mustHear) needed.add(host)
      for (const count of next.replicas) if (isReplicas(count) && parts.leaseMs === undefined) counts.add(count)
      source.last = source.found.at(-1)?.label
      if (source.damaged === true) unheard.set(source.member, 'is still fetching its share')
    } catch (error) {
      unheard.set(source.member, error)
      source.more = false
    } finally {
      awaited.delete(source)
    }
  }
  const canGoOn = (): boolean => {
    const late = [...awaited].map(({ member }) => member)
    return (
      late.every((member) => peers.responsiveness(member, SCAN) !== 'answering') &&
      complete(parts, counts, [...late, ...unheard.keys(), ...returning])
    )
  }
  while (sources.length > 0) {
    for (const source of sources) if (source.found.length === 0) awaited.add(source)
    await raceSignal(waitUnless(parts.clock, [...awaited].map(refill), canGoOn), signal)
    for (const source of awaited) {
      unheard.set(source.member, 'did not answer')
      source.more = false
    }
    awaited.clear()
    // A host with more pages may still have any label after the last that it sent. So only labels up to the lowest such
    // `last` are final, and can be given out.
    const [reach] = sources.flatMap(({ more, last }) => (more ? last! : [])).sort()
    const merged = new Map<Label, Found>()
    for (const source of sources) {
      while (source.found.length > 0 && (reach === undefined || source.found[0]!.label <= reach)) {
        const found = source.found.shift()!
        const earlier = merged.get(found.label)?.state
        merged.set(
          found.label,
          earlier === undefined ? found : { ...found, state: kinds.of(found.key).merge(earlier, found.state) },
        )
      }
    }
    for (const label of [...merged.keys()].sort()) {
      const found = merged.get(label)!
      const state = kinds.inForce(found.key, found.state)
      if (state !== undefined) yield { ...found, state }
    }
    sources = sources.filter(({ found, more }) => more || found.length > 0)
  }

  for (const member of returning) unheard.set(member, 'is still fetching its share')
  if (!complete(parts, counts, [...unheard.keys()])) throw incomplete(parts, members, unheard)
  for (const member of members) if (!unheard.has(member)) needed.delete(member.host)
  if (needed.size > 0) throw new UnavailableError(`The list may be incomplete. ${describeNeeded(ring, [...needed])}`)
}

async function page({ peers, kinds }: Parts, member: Member, prefix: Label, after: Label | undefined, limit: number) {
  const request = { prefix: fromHex(prefix), after: after === undefined ? undefined : fromHex(after), limit }
  const { entries, more, damaged, mustHear, replicas } = await peers.call(member, SCAN, request)
  const found: Found[] = []
  for (const { key: keyBytes, state } of entries) {
    const key = keyFromBytes(keyBytes)
    await kinds.validate(key, state, undefined)
    const [label = ''] = kinds.of(key).labels(state)
    if (!label.startsWith(prefix) || label <= (found.at(-1)?.label ?? after ?? ''))
      throw new Error('listed entries out of order')
    found.push({ key, label, state })
  }
  if (more && found.length === 0) throw new Error('gave an empty page')
  return { found, more, damaged, mustHear, replicas }
}

/**
 * Whether a listing is complete without the `unheard` hosts: in no scope are they enough to have a write's only copies.
 */
export function complete({ ring }: Parts, counts: Set<number>, unheard: Member[]): boolean {
  const placements = placementsFor([...counts])
  const hosts = new Set(unheard.map(({ host }) => host))
  return (
    !ring.cutOff &&
    unheard.every(({ positions }) =>
      positions.every(({ id }) =>
        placements.every((placement) => {
          const scope = placement.scope(ring.successors(id))
          const count = scope.filter(({ host }) => hosts.has(host)).length
          return count < placement.quorum && 2 * count < scope.length
        }),
      ),
    )
  )
}

export function incomplete({ ring }: Parts, members: Member[], unheard: Map<Member, unknown>): unknown {
  const errors = [...unheard.values()]
  if (errors.length === members.length && errors[0] instanceof NotAuthorizedError) return errors[0]
  const failures: HostFailure[] = [...unheard].map(([{ host }, error]) => ({ peerId: host, reason: messageOf(error) }))
  const shortfall = { needed: members.length, answered: members.length - unheard.size, failures }
  return new UnavailableError(
    `The list may be incomplete: ${describeFailures(failures)}. ${retryAdvice(ring)}`,
    shortfall,
  )
}
