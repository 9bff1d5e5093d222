import { raceSignal } from 'race-signal'
import { waitUnless } from '../../chord/patience.ts'
import { InvalidInputError, messageOf, NotAuthorizedError, UnavailableError, type HostFailure } from '../../errors.ts'
import { MiB, PAGE_ENTRIES } from '../../limits.ts'
import { fromHex, toHex } from '../../ring/hash.ts'
import { LAST_ID } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import type { Key, Label, Labelled } from '../../storage/engine.ts'
import { Budget } from '../../time/budget.ts'
import { describeFailures, retryAdvice } from './scope-call.ts'
import type { Custody } from '../custody/custody.ts'
import { keyFromBytes } from '../entry.ts'
import { SCAN } from '../methods.ts'
import type { HostParts, Parts } from '../parts.ts'
import type { Scanned } from '../pb/dhash.ts'
import { describeNeeded } from './rests-on.ts'

/** A page ends with the entry that takes it past this. */
const PAGE_BYTES = MiB / 2
/** What all hosts together are asked for in one round, which bounds what the caller holds. */
const ROUND_ENTRIES = 4096
const HOSTS_AT_ONCE = 64
/** Entries that a host reads at a time, as each may be large. */
const READS_AT_ONCE = 16

export interface Found {
  key: Key
  label: Label
  state: Uint8Array
}

/** What one host has sent and is yet to be merged, and where its next page starts. */
interface Feed {
  member: Member
  found: Found[]
  last?: Label
  more: boolean
  damaged?: boolean
}

/** A place in the index that comes after every entry with this label. */
export function past(label: Label): Labelled {
  return { label, key: `${LAST_ID}ff` }
}

/** Answers with a page of this host's entries, in label order. */
export function serveScans({ ring, kinds, holdings, policy }: HostParts, custody: Custody): void {
  ring.handle(SCAN, async (request, caller) => {
    const prefix = toHex(request.prefix)
    policy.checkList(caller, prefix)
    if (request.prefix.length < (kinds.of(LAST_ID + prefix.slice(0, 2)).leastPrefixBytes ?? Infinity)) {
      throw new InvalidInputError('That prefix is too short to list by.')
    }
    const limit = Math.min(Math.max(request.limit, 1), PAGE_ENTRIES)
    const { damaged } = ring
    await custody.load()
    const restsOn = custody.allRestOn()
    const places = await holdings.engine.find(prefix, request.after && past(toHex(request.after)), limit)
    const entries: Scanned[] = []
    let bytes = 0
    for (let start = 0; start < places.length; start += READS_AT_ONCE) {
      const batch = places.slice(start, start + READS_AT_ONCE)
      for (const [index, head] of (await Promise.all(batch.map(({ key }) => holdings.head(key)))).entries()) {
        if (bytes >= PAGE_BYTES) return { entries, more: true, damaged: damaged || ring.damaged, restsOn }
        if (head !== undefined) entries.push({ key: fromHex(batch[index]!.key), state: head.state })
        bytes += (head?.state.length ?? 0) + 64
      }
    }
    return { entries, more: places.length === limit, damaged: damaged || ring.damaged, restsOn }
  })
}

/**
 * Every entry whose label begins with the prefix, in label order, with its copies merged. Each host is asked about all
 * of its arcs at once. If an entry could be only on hosts that did not answer, it fails after giving the rest.
 */
export async function* scan(parts: Parts, prefix: Label, signal: AbortSignal | undefined): AsyncGenerator<Found> {
  const { ring, kinds } = parts
  const members = await raceSignal(ring.members(), signal)
  const unheard = new Map<Member, unknown>()
  const slots = new Budget(HOSTS_AT_ONCE)
  const limit = Math.min(PAGE_ENTRIES, Math.ceil(ROUND_ENTRIES / members.length) + 4)
  // A silent host is waited for only if the list would be incomplete without it.
  const silent = members.filter((member) => ring.health(member) !== 'live')
  if (complete(parts, silent)) for (const member of silent) unheard.set(member, 'did not answer')

  let feeds = members
    .filter((member) => !unheard.has(member))
    .map((member): Feed => ({ member, found: [], more: true }))
  const returning = members.filter(({ phase }) => phase === 'returning')
  const awaited = new Set<Feed>()
  const needed = new Set<string>()
  const refill = async (feed: Feed): Promise<void> => {
    try {
      const next = await slots.run(1, () => page(parts, feed.member, prefix, feed.last, limit))
      // The list has gone on without this host.
      if (!feed.more) return
      Object.assign(feed, next)
      for (const host of next.restsOn) needed.add(host)
      feed.last = feed.found.at(-1)?.label
      if (feed.damaged === true) unheard.set(feed.member, 'is still fetching its share')
    } catch (error) {
      unheard.set(feed.member, error)
      feed.more = false
    } finally {
      awaited.delete(feed)
    }
  }
  const canGoOn = (): boolean => {
    const late = [...awaited].map(({ member }) => member)
    return (
      late.every((member) => ring.responsiveness(member, SCAN) !== 'answering') &&
      complete(parts, [...late, ...unheard.keys(), ...returning])
    )
  }
  while (feeds.length > 0) {
    for (const feed of feeds) if (feed.found.length === 0) awaited.add(feed)
    await raceSignal(waitUnless(parts.clock, [...awaited].map(refill), canGoOn), signal)
    for (const feed of awaited) {
      unheard.set(feed.member, 'did not answer')
      feed.more = false
    }
    awaited.clear()
    // Beyond the shortest page that has more to come, some host has not had its say.
    const [reach] = feeds.flatMap(({ more, last }) => (more ? last! : [])).sort()
    const merged = new Map<Label, Found>()
    for (const feed of feeds) {
      while (feed.found.length > 0 && (reach === undefined || feed.found[0]!.label <= reach)) {
        const found = feed.found.shift()!
        const earlier = merged.get(found.label)?.state
        merged.set(
          found.label,
          earlier === undefined ? found : { ...found, state: kinds.of(found.key).merge(earlier, found.state) },
        )
      }
    }
    for (const label of [...merged.keys()].sort()) yield merged.get(label)!
    feeds = feeds.filter(({ found, more }) => more || found.length > 0)
  }

  for (const member of returning) unheard.set(member, 'is still fetching its share')
  if (!complete(parts, [...unheard.keys()])) throw incomplete(parts, members, unheard)
  for (const member of members) if (!unheard.has(member)) needed.delete(member.host)
  if (needed.size > 0) throw new UnavailableError(`The list may be incomplete. ${describeNeeded(ring, [...needed])}`)
}

async function page({ ring, kinds }: Parts, member: Member, prefix: Label, after: Label | undefined, limit: number) {
  const request = { prefix: fromHex(prefix), after: after === undefined ? undefined : fromHex(after), limit }
  const { entries, more, damaged, restsOn } = await ring.call(member, SCAN, request)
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
  return { found, more, damaged, restsOn }
}

/** Whether no scope has so many of these hosts that a write could be on them alone. */
function complete({ ring, placement }: Parts, unheard: Member[]): boolean {
  const hosts = new Set(unheard.map(({ host }) => host))
  return (
    !ring.cutOff &&
    unheard.every(({ positions }) =>
      positions.every(({ id }) => {
        const scope = placement.scope(ring.successors(id))
        const count = scope.filter(({ host }) => hosts.has(host)).length
        return count < placement.quorum && 2 * count < scope.length
      }),
    )
  )
}

function incomplete({ ring }: Parts, members: Member[], unheard: Map<Member, unknown>): unknown {
  const errors = [...unheard.values()]
  if (errors.length === members.length && errors[0] instanceof NotAuthorizedError) return errors[0]
  const failures: HostFailure[] = [...unheard].map(([{ host }, error]) => ({ peerId: host, reason: messageOf(error) }))
  const shortfall = { needed: members.length, answered: members.length - unheard.size, failures }
  return new UnavailableError(
    `The list may be incomplete: ${describeFailures(failures)}. ${retryAdvice(ring)}`,
    shortfall,
  )
}
