import { MAX_ZONE_LENGTH } from '../limits.ts'
import { sha256, toHex } from './hash.ts'
import type { Id } from './id.ts'

/** A host's peer id, as text. */
export type Host = string

/**
 * Where a member stands with its share of the data, in wire order.
 *
 * - `joining`: it takes writes, but the hosts that it pushed out of a scope may still have the only copies.
 * - `settled`: it has all that it should.
 * - `returning`: it was written off, wiped or damaged, and may lack what it is expected to have.
 * - `leaving`: it takes no writes, and is handing its copies over.
 */
export const PHASES = ['joining', 'settled', 'returning', 'leaving', 'left'] as const
export type Phase = (typeof PHASES)[number]

/**
 * A phase of a newer version is read as `returning`. Such a host keeps its place and is asked for what it has, but its
 * "no" counts only if it says that it is sure.
 */
export function phaseOf(code: number): Phase {
  return PHASES[code] ?? 'returning'
}

export interface Position {
  readonly id: Id
  readonly host: Host
}

/** Which of the positions that it is allowed a host has taken. */
export interface PositionIndexes {
  /** In order. */
  readonly indexes: readonly number[]
  /** One of them, which the host is giving up. It is `joining` meanwhile, and counts as `leaving` there. */
  readonly retiring?: number | undefined
}

/** What a host chooses about its own record. */
export interface MemberClaims {
  readonly number: number
  readonly phase: Phase
  /** Binary multiaddrs. */
  readonly addresses: Uint8Array[]
  readonly positionIndexes: PositionIndexes
  readonly capacityBytes?: number | undefined
  /** Hosts of one zone may fail together. A host with none is a zone of its own. */
  readonly zone?: string | undefined
  /** It has no room for new entries. */
  readonly full?: boolean | undefined
  /** What it supports beyond its protocol. */
  readonly features?: readonly string[] | undefined
}

/** A verified member record. */
export interface Member extends MemberClaims {
  readonly host: Host
  /** In an open ring, the address that its positions follow from. */
  readonly origin?: string | undefined
  /** The wire protocol that it spoke when it signed. Without one, that is this node's. */
  readonly protocol?: number | undefined
  /** It is of a newer version, whose way of choosing positions this node does not know. Those given here are made up. */
  readonly unplaceable?: boolean | undefined
  /** In id order. */
  readonly positions: readonly Position[]
  /** The id of the position that it is giving up. */
  readonly retiring: Id | undefined
  /** The signed bytes, for passing on. */
  readonly record: Uint8Array
  /** 32 bits that stand for the host, and for this very record, in digests. */
  readonly hostTag: number
  readonly recordTag: number
}

/** Signs this host's records and verifies everyone's. */
export interface MemberRecords {
  readonly host: Host
  /** In an open ring, the address that this host's positions follow from. */
  origin(): string | undefined
  /** The id of one of the positions that this host is allowed. */
  idAt(index: number): Id
  sign(claims: MemberClaims): Promise<Member>
  /** Fails if any record is malformed, forged or from another ring. */
  open(records: Uint8Array[]): Promise<Member[]>
}

type Placed = Pick<Member, 'host' | 'origin'>

/**
 * Keys cost nothing, so in an open ring the address decides the place, as in CFS. The key only sets hosts at one address
 * a hair apart.
 */
export function idAt(ringId: Uint8Array, { host, origin }: Placed, index: number): Id {
  const byKey = toHex(sha256(ringId, host, Uint8Array.of(index)))
  return origin === undefined
    ? byKey
    : toHex(sha256(ringId, origin, Uint8Array.of(index))).slice(0, 32) + byKey.slice(32)
}

/** The ids that a host's positions stand for. */
export function placesOf(
  ringId: Uint8Array,
  placed: Placed,
  positionIndexes: PositionIndexes,
): Pick<Member, 'positions' | 'retiring'> {
  const ids = positionIndexes.indexes.map((index) => idAt(ringId, placed, index))
  return {
    positions: ids.toSorted().map((id) => ({ id, host: placed.host })),
    retiring: positionIndexes.retiring === undefined ? undefined : idAt(ringId, placed, positionIndexes.retiring),
  }
}

export function isZone(name: string): boolean {
  return name !== '' && name.length <= MAX_ZONE_LENGTH && !/\p{Cc}/u.test(name)
}

/** Whether one failure could take both hosts. */
export function sameZone(a: Member, b: Member): boolean {
  return a.zone === undefined ? a.host === b.host : a.zone === b.zone
}

/** The member as it stands towards one id. Where its next position is the one that it is giving up, it is leaving. */
export function towards(id: Id, member: Member): Member {
  const going =
    member.retiring !== undefined && member.phase !== 'left' && positionAfter(member, id) === member.retiring
  return going ? { ...member, phase: 'leaving' } : member
}

/** The first 32 bits of the sha-256. */
export function tagOf(source: Uint8Array | string): number {
  const hash = sha256(source)
  return new DataView(hash.buffer, hash.byteOffset).getUint32(0)
}

/** Whether a member counts towards the length of a scope. The others stretch it. */
export function isEstablished({ phase }: Member): boolean {
  return phase === 'settled' || phase === 'returning'
}

/** The member's first position at or after an id. */
export function positionAfter({ positions }: Member, id: Id): Id {
  return (positions.find((position) => position.id >= id) ?? positions[0]!).id
}

/** The member's last position before an id. */
export function positionBefore({ positions }: Member, id: Id): Id {
  return (positions.findLast((position) => position.id < id) ?? positions.at(-1)!).id
}
