import type { Handler, Method } from '../net/rpc.ts'
import type { Arc, Id } from '../ring/id.ts'
import type { Host, Member } from '../ring/member.ts'
import type { LookupOptions } from './lookup.ts'
import type { Sighting } from './sighting.ts'
import type { Responsiveness } from './patience.ts'

export interface Route {
  /** The hosts at and after the id, nearest first. */
  successors: Member[]
  /** The nearest of them that answered. */
  owner: Member
  /** How many other hosts answered on the way, the owner included. */
  hops: number
  /** How many were asked and did not. */
  timeouts: number
  /** Each host that was asked, in order. One that has not answered has no time. */
  path: { member: Member; ms?: number }[]
}

/** Answers "who has this id?". */
export interface Router {
  lookup(id: Id, signal?: AbortSignal): Promise<Route>
}

/** An `overdue` host has been silent for the repair delay, but this node may not write it off. */
export type Health = 'live' | 'silent' | 'overdue'

/** What the storage layer needs of the ring. */
export interface Ring {
  /** This host's record. A client has none, nor has a host that is still looking for its place. */
  readonly self: Member | undefined
  /** The hosts next to this one know of it. */
  readonly introduced: boolean
  readonly cutOff: boolean
  /** This host was wiped or has lost a copy, and has not settled since. */
  readonly damaged: boolean
  /** The hosts at and after an id, silent ones included, as this node sees them. Far from it, that is a guess. */
  successors(id: Id): Member[]
  /** Likewise, but it asks the ring when the guess is not good enough, or when `afresh` is set. */
  locate(id: Id, options?: { afresh?: boolean } & Pick<LookupOptions, 'signal' | 'visit'>): Promise<Member[]>
  /** Every member, after catching up on the news. It fails in a ring too large for the cache. */
  members(): Promise<Member[]>
  /** Visits the arcs between positions, from the one that ends at `position` backwards, while `visit` returns true. */
  arcsUpTo(position: Id, visit: (arc: Arc) => boolean): void
  /** The positions in an arc of the other live hosts that this node knows, in order. */
  hostsIn(arc: Arc): { id: Id; member: Member }[]
  health(member: Member): Health
  /** What this node makes of a host, even of one that is gone. */
  sighting(host: Host): Sighting | undefined
  /** The hosts that are lost or forgotten. */
  writtenOff(): Member[]
  /** The hosts that are silent, or that were lost while they were neighbours. */
  missing(): Host[]
  /** By the newest record of it that this node has, the host is not leaving the id. */
  stays(member: Member, id: Id): boolean
  /** Changes whenever the member has come back from silence. */
  returnCount(member: Member): number
  /** Verifies records that a peer sent, and takes note of them. */
  learn(records: Uint8Array[]): Promise<Member[]>
  /** Calls a host, which may be this one, and takes note of whether and how fast it answered. */
  call<Request, Reply>(to: Member, method: Method<Request, Reply>, request: Request): Promise<Reply>
  handle<Request, Reply>(method: Method<Request, Reply>, handler: Handler<Request, Reply>): void
  /** How long such a call is likely to take, given those already under way. */
  expectedMs(to: Member, method: object): number
  /** How long to wait for such a call before asking another host as well. */
  patienceMs(to: Member, method: object): number
  /** Whether the host still shows signs of life while such calls wait for it. */
  responsiveness(to: Member, method: object): Responsiveness
  /** Large replies are arriving from the host, so one that is late is only waiting for the link. */
  flowing(from: Member): boolean
  /** The host has such calls under way, and has finished none for a long time. */
  stalled(to: Member, method: object): boolean
  /** Calls back after any change among this host's neighbours, itself included. */
  onChange(listener: () => void): void
  /** Says that this host has all that it should, and nothing at a position that it is giving up, unless its record has changed since `record`. */
  settle(record: Member): Promise<void>
  /** Keeps the position that this host was giving up, unless its record has changed since `record`. */
  callOffMove(record: Member): Promise<void>
  /** Says that this host is short of room, and so could not finish the join that a move is. */
  putOffMoves(): void
  /** Says whether this host has no room for new entries. */
  setFull(full: boolean): Promise<void>
  /** Says that this host may have lost something. */
  doubt(): Promise<void>
}
