import { InvalidInputError } from '../errors.ts'
import { toHex } from './hash.ts'

/** A point on the ring: 256 bits as 64 lowercase hex digits, so that ids compare as plain strings. */
export type Id = string

export const ID_BITS = 256
export const ID_BYTES = ID_BITS / 8
export const LAST_ID: Id = 'f'.repeat(64)

/** The ids clockwise from `after`, which is left out, to `through`. Equal ends mean the whole ring. */
export interface Arc {
  after: Id
  through: Id
}

export const WHOLE_RING: Arc = { after: LAST_ID, through: LAST_ID }

export function idFromBytes(bytes: Uint8Array): Id {
  if (bytes.length !== ID_BYTES) throw new InvalidInputError(`A ring id has ${ID_BYTES} bytes, not ${bytes.length}.`)
  return toHex(bytes)
}

export function inArc(id: Id, { after, through }: Arc): boolean {
  return after < through ? after < id && id <= through : after < id || id <= through
}

/** Whether `a` comes before `b` going clockwise from `origin`, which itself comes first. */
export function comesBefore(origin: Id, a: Id, b: Id): boolean {
  return a >= origin === b >= origin ? a < b : a >= origin
}

/** The id that lies `distance` clockwise of another, or anticlockwise if the distance is negative. */
export function advance(id: Id, distance: bigint): Id {
  return BigInt.asUintN(ID_BITS, BigInt(`0x${id}`) + distance)
    .toString(16)
    .padStart(64, '0')
}

/** Cuts an arc into at most `count` parts of near equal width. */
export function splitArc(arc: Arc, count: number): Arc[] {
  const width = BigInt.asUintN(ID_BITS, BigInt(`0x${arc.through}`) - BigInt(`0x${arc.after}`) - 1n) + 1n
  const parts = width < count ? width : BigInt(count)
  const cut = (index: number): Id => advance(arc.after, (width * BigInt(index)) / parts)
  return Array.from({ length: Number(parts) }, (_, index) => ({ after: cut(index), through: cut(index + 1) }))
}

/** How far round the ring an id is, from 0 up to 1. It is for estimates, and never decides where anything lives. */
export function fractionOf(id: Id): number {
  return Number.parseInt(id.slice(0, 13), 16) / 16 ** 13
}

/** The fraction of the ring that an arc spans. */
export function widthOf({ after, through }: Arc): number {
  return after === through ? 1 : distance(after, through)
}

/** The part of the ring that lies clockwise from one id to another. */
export function distance(from: Id, to: Id): number {
  return (fractionOf(to) - fractionOf(from) + 1) % 1
}
