// Reads the replaced states that hosts keep. They are never handed on, so a host that is no longer a holder may have
// some, and every member is asked.

import { raceSignal } from 'race-signal'
import { fromHex, toHex } from '../../ring/hash.ts'
import type { Id } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import type { Label } from '../../storage/engine.ts'
import { Budget } from '../../time/budget.ts'
import { REPLACED } from '../methods.ts'
import type { Parts } from '../parts.ts'
import { PLACE, PLACE_DIGITS, timeIn } from '../replaced-place.ts'
import { complete, incomplete } from './scan.ts'

const HOSTS_AT_ONCE = 64
/** No honest host has more items for one entry, or sends more that are invalid. */
const MOST = { forEntry: 4096, invalid: 100_000 }

/** All that hosts keep for one entry. Every state is valid, but the dates are only the hosts' word. */
export interface Replaced {
  id: Id
  /** `inForce` is the part of a state whose signers have not been cut off. */
  states: { state: Uint8Array; inForce: Uint8Array | undefined; atMs: number; host: string }[]
  /** How many hosts were asked. */
  hosts: number
}

interface Source {
  member: Member
  items: { place: string; state: Uint8Array }[]
  last?: string
  more: boolean
  invalid: number
}

/** It fails as soon as so many hosts have not answered that they could have had all the copies of something. */
export async function* replaced(
  parts: Parts,
  prefix: Label,
  only: Id | undefined,
  signal: AbortSignal | undefined,
): AsyncGenerator<Replaced> {
  const { ring, peers, kinds } = parts
  const members = await raceSignal(ring.members(), signal)
  const slots = new Budget(HOSTS_AT_ONCE)
  const unheard = new Map<Member, unknown>()
  const counts = new Set(members.flatMap((member) => parts.placement.statedBy(member)))
  const silent = members.filter((member) => ring.health(member) !== 'live')
  if (complete(parts, counts, silent)) for (const member of silent) unheard.set(member, 'did not answer')
  const sources = members.map((member): Source => ({ member, items: [], more: !unheard.has(member), invalid: 0 }))

  function giveUp(source: Source, reason: unknown): void {
    Object.assign(source, { items: [], more: false })
    unheard.set(source.member, reason)
    if (!complete(parts, counts, [...unheard.keys()])) throw incomplete(parts, members, unheard)
  }

  async function refill(source: Source): Promise<void> {
    if (source.items.length > 0 || !source.more) return
    const [id, after] = [only, source.last].map((digits) => (digits === undefined ? undefined : fromHex(digits)))
    try {
      const page = await slots.run(1, () => peers.call(source.member, REPLACED, { prefix: fromHex(prefix), id, after }))
      for (const { place: bytes, state } of page.items) {
        const place = toHex(bytes)
        if (place.length !== PLACE_DIGITS || place <= (source.last ?? '') || !place.startsWith(only ?? ''))
          throw new Error('listed entries out of order')
        source.items.push({ place: (source.last = place), state })
      }
      source.more = page.more && page.items.length > 0
    } catch (error) {
      giveUp(source, error)
    }
  }

  async function isValid(id: Id, state: Uint8Array): Promise<boolean> {
    const key = id + prefix.slice(0, 2)
    try {
      await kinds.validate(key, state, undefined)
      return kinds.of(key).labels(state)[0]!.startsWith(prefix)
    } catch {
      return false
    }
  }

  async function take(source: Source, id: Id): Promise<Replaced['states']> {
    const states: Replaced['states'] = []
    while (source.items[0]?.place.startsWith(id) === true) {
      const { place, state } = source.items.shift()!
      if (await isValid(id, state)) {
        const inForce = kinds.inForce(id + prefix.slice(0, 2), state)
        states.push({ state, inForce, atMs: timeIn(place), host: source.member.host })
      } else source.invalid++
      if (states.length > MOST.forEntry || source.invalid > MOST.invalid) giveUp(source, 'sent too much')
      await refill(source)
    }
    return states
  }

  await raceSignal(Promise.all(sources.map(refill)), signal)
  for (;;) {
    const [id] = sources.flatMap(({ items }) => items[0]?.place.slice(0, PLACE.idDigits) ?? []).sort()
    if (id === undefined) return
    const states = (await raceSignal(Promise.all(sources.map((source) => take(source, id))), signal)).flat()
    if (states.length > 0) yield { id, states, hosts: members.length }
  }
}
