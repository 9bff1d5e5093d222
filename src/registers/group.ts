// A register's group: the hosts that agree on its value for a time. There is no I/O here.

import { sha256, toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import { tagOf } from '../ring/member.ts'
import type { Clock } from '../time/clock.ts'
import type { Group, Seat, Vote } from './pb/registers.ts'

export type { Group, Seat, Vote }

/** The id of the directory that lists tables whose ids begin with these hex digits. */
export function directoryId(prefix: string): Id {
  return toHex(sha256(`ringstore/1/registers\n${prefix}`))
}

/** The one register that no directory lists. */
export const ROOT_DIRECTORY = directoryId('')

/** The root directory's first group. It needs every member's vote, and its only act is to name the next group. */
export const EVERY_MEMBER: Group = {
  recoveries: 0,
  line: 0,
  number: 0,
  seats: [],
  start: new Uint8Array(0),
  isDirectory: true,
}

export function firstGroup(clock: Clock, seats: Seat[], isDirectory: boolean): Group {
  return { ...EVERY_MEMBER, line: Math.floor(clock.random() * 2 ** 32), number: 1, seats, isDirectory }
}

/** The group that follows one which has chosen this last vote. */
export function groupAfter(group: Group, { next, value }: Vote): Group {
  // The root directory starts twice only if all who knew of it have lost their stores. One start then outranks the other.
  const line = group.seats.length === 0 ? tagOf(next.map(({ store }) => store).join()) : group.line
  return { ...group, line, number: group.number + 1, seats: next, start: value }
}

/** Above 0 if `a` is the newer. */
export function compareGroups(a: Group, b: Group): number {
  return a.recoveries - b.recoveries || a.line - b.line || a.number - b.number
}

export function newestGroup(groups: (Group | undefined)[]): Group | undefined {
  return groups
    .filter((group) => group !== undefined)
    .sort(compareGroups)
    .at(-1)
}

export function compareVotes(a: Vote, b: Vote): number {
  return a.ballot - b.ballot || a.step - b.step
}

export function lastVote(votes: (Vote | undefined)[]): Vote | undefined {
  return votes
    .filter((vote) => vote !== undefined)
    .sort(compareVotes)
    .at(-1)
}

export function majorityOf({ length }: Seat[]): number {
  return Math.floor(length / 2) + 1
}

export function hasSeat(seats: Seat[], { host, store }: Seat): boolean {
  return seats.some((seat) => seat.host === host && seat.store === store)
}

export function sameSeats(a: Seat[], b: Seat[]): boolean {
  return a.length === b.length && a.every((seat) => hasSeat(b, seat))
}
