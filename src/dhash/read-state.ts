import { equals } from 'uint8arrays/equals'
import { UnavailableError } from '../errors.ts'
import { MAX_STATE_BYTES } from '../limits.ts'
import type { Member } from '../ring/member.ts'
import type { Key } from '../storage/engine.ts'
import { Canvass, describeFailures, type Poll } from './canvass.ts'
import { idOf } from './entry.ts'
import { GET, STATE } from './methods.ts'
import type { Parts } from './parts.ts'
import type { GetReply } from './pb/dhash.ts'
import { includes, staying } from './placement.ts'
import { find, type ReadOptions } from './read.ts'
import { getFrom, Search } from './search.ts'

export interface StateReadOptions extends ReadOptions {
  /** How many hosts must answer. By default `w` are asked, and any that has the entry will do if it must. */
  r?: number
  /**
   * What has to be certain, or else the read fails as unavailable.
   *
   * - `nothing`: not even that an entry which was not found is absent.
   * - `absence`, the default: that much.
   * - `everything`: that the result has every acknowledged write.
   */
  prove?: 'nothing' | 'absence' | 'everything'
}

/** Merges the states that several hosts have of an entry. `onStale` gets the result if a holder lacked part of it. */
export async function readState(
  parts: Parts,
  key: Key,
  options: StateReadOptions,
  onStale: (state: Uint8Array) => void,
): Promise<Uint8Array | undefined> {
  const { ring, placement, kinds } = parts
  const { r, prove = 'absence', signal } = options
  placement.checkQuorum('r', r)
  const successors = await ring.locate(idOf(key), options)
  const wanted = (scope: Member[]): number => Math.max(1, Math.min(r ?? placement.quorum, staying(scope).length))

  let canvass = prove === 'everything' ? undefined : await askHolders(parts, key, successors, wanted, signal)
  if (canvass === undefined) {
    // Some holder is down, slow, full or new, so its part of the write may be anywhere in the scope.
    const search = new Search(parts, key, successors, STATE)
    const asked = (canvass = search.canvass)
    const enough = (): boolean =>
      prove === 'everything' ? search.conclusive() : answers(asked).length >= wanted(asked.scope)
    const lenient = (): boolean =>
      r === undefined && prove !== 'everything' && (prove === 'nothing' || search.found().length > 0)
    const heardLive = (): boolean => asked.pending().every(({ member }) => ring.health(member) !== 'live')
    await search.run(
      () => (enough() && asked.awaited().length === 0) || (lenient() && heardLive() && asked.scopes().length > 0),
      signal,
    )
    if (!enough() && !(lenient() && answers(asked).length > 0)) {
      throw r === undefined || prove === 'everything'
        ? search.failure(options.what)
        : tooFew(asked, wanted(asked.scope))
    }
  }

  let polls = answers(canvass)
  if (prove !== 'nothing' && polls.every(({ reply }) => reply!.state === undefined)) {
    polls = (await find(parts, key, options))?.found() ?? []
  }
  const states = polls.flatMap(({ reply }) => reply!.state ?? [])
  if (states.length === 0) return undefined
  const merged = states.reduce((a, b) => (equals(a, b) ? a : kinds.of(key).merge(a, b)))
  const holders = placement.holders(canvass.scope)
  const stale = polls.some(
    ({ member, reply }) => includes(holders, member) && !(reply!.state && equals(reply!.state, merged)),
  )
  if (stale && merged.length <= MAX_STATE_BYTES) onStale(merged)
  return merged
}

function answers(canvass: Canvass<GetReply>): Poll<GetReply>[] {
  return [...canvass.polls.values()].filter(({ reply }) => reply !== undefined)
}

/** The usual read: the quickest holders, if all are up, and those asked vouch for their share in good time. */
async function askHolders(
  parts: Parts,
  key: Key,
  successors: Member[],
  wanted: (scope: Member[]) => number,
  signal: AbortSignal | undefined,
): Promise<Canvass<GetReply> | undefined> {
  const { ring, placement } = parts
  const holders = placement.holders(successors)
  if (placement.live(holders).length < holders.length || holders.some(({ full }) => full)) return undefined
  const canvass = new Canvass<GetReply>(parts, idOf(key), successors, GET)
  const guess = canvass.scope
  const quickest = holders.toSorted((a, b) => ring.expectedMs(a, GET) - ring.expectedMs(b, GET)).slice(0, wanted(guess))
  for (const member of quickest) canvass.ask(member, (to, digest) => getFrom(parts, to, key, STATE, digest))
  while (canvass.awaited().length > 0) await canvass.next(signal)
  const sound = answers(canvass).filter(({ reply, scope }) => reply!.sure && scope === guess)
  return sound.length === wanted(guess) ? canvass : undefined
}

function tooFew(canvass: Canvass<GetReply>, needed: number): UnavailableError {
  const answered = answers(canvass).length
  const failures = canvass.failures(() => undefined)
  const message = `Only ${answered} of the ${needed} hosts asked for answered: ${describeFailures(failures)}. Retry, or lower r.`
  return new UnavailableError(message, { needed, answered, failures })
}
