import { InvalidInputError } from '../errors.ts'
import type { Member, MemberRecords } from '../ring/member.ts'
import { MAX_SIGHTINGS_BYTES } from './methods.ts'
import type * as pb from './pb/chord.ts'

/**
 * Whether one node believes a member to be alive. The index in this list is the code on the wire.
 *
 * - `silent`: it failed a call. Routing skips it, but it keeps its place as a holder.
 * - `lost`: it stayed silent for the repair delay, and no other host reached it either.
 * - `forgotten`: an operator gave up on it.
 *
 * A lost or forgotten host is "written off". That is final for its record, so it comes back by signing a newer one.
 */
const STANDINGS = ['live', 'silent', 'lost', 'forgotten'] as const
export type Standing = (typeof STANDINGS)[number]

/** What nodes tell each other about a member: the record that the member signed, and the teller's opinion of it. */
export interface Sighting {
  readonly member: Member
  readonly standing: Standing
}

export function isWrittenOff({ standing }: Sighting): boolean {
  return standing === 'lost' || standing === 'forgotten'
}

/** It has no place on the ring any more. */
export function isGone(sighting: Sighting): boolean {
  return isWrittenOff(sighting) || sighting.member.phase === 'left'
}

export function isLive({ standing, member }: Sighting): boolean {
  return standing === 'live' && member.phase !== 'left'
}

export function live(member: Member): Sighting {
  return { member, standing: 'live' }
}

/** Equal for two nodes that have the same sightings, in any order. */
export function digestOf(sightings: Iterable<Sighting>): number {
  let digest = 0
  for (const { member, standing } of sightings) digest += Math.imul(member.recordTag, standing === 'live' ? 1 : 3)
  return digest >>> 0
}

/** As many as fit in one message. */
export function encodeSightings(sightings: Iterable<Sighting>): pb.Sighting[] {
  const encoded: pb.Sighting[] = []
  let bytes = 0
  for (const { member, standing } of sightings) {
    bytes += member.record.length + 8
    if (bytes > MAX_SIGHTINGS_BYTES) break
    encoded.push({ record: member.record, standing: STANDINGS.indexOf(standing) })
  }
  return encoded
}

/**
 * Decodes and verifies sightings. A malformed record is left out, so that the rest still spread. A forged one makes the
 * whole call fail.
 */
export async function openSightings(
  memberRecords: Pick<MemberRecords, 'open'>,
  encoded: pb.Sighting[],
): Promise<Sighting[]> {
  const sightings: Sighting[] = []
  for (const { record, standing } of encoded) {
    try {
      const [member] = await memberRecords.open([record])
      // A newer version may send a standing that this one does not know. `silent` is the safe reading: the host keeps
      // its place, and this node probes it.
      sightings.push({ member: member!, standing: STANDINGS[standing] ?? 'silent' })
    } catch (error) {
      if (!(error instanceof InvalidInputError)) throw error
    }
  }
  return sightings
}
