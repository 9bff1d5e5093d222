import { InvalidInputError } from '../errors.ts'
import { sha256 } from '../ring/hash.ts'
import { idAt, placesOf, tagOf, type Host, type Member, type MemberRecords } from '../ring/member.ts'

/** The size of a real record with four addresses, so that traffic is counted truly. */
const RECORD_BYTES = 246

/** Stands in for the signatures on member records. A record is only an index into a list that all hosts share. */
export class Registry {
  private readonly members: Member[] = []
  private readonly ringId: Uint8Array

  constructor(seed: number) {
    this.ringId = sha256(`ring ${seed}`)
  }

  /** In an open ring, a host has an `origin`. */
  memberRecords(host: Host, origin?: string): MemberRecords {
    return {
      host,
      origin: () => origin,
      idAt: (index) => idAt(this.ringId, { host, origin }, index),
      sign: async (claims) => {
        const index = this.members.length
        const record = new Uint8Array(RECORD_BYTES)
        record.set([index >>> 24, index >>> 16, index >>> 8, index])
        const places = placesOf(this.ringId, { host, origin }, claims.positionIndexes)
        const member = { ...claims, ...places, host, origin, record, hostTag: tagOf(host), recordTag: tagOf(record) }
        this.members.push(member)
        return member
      },
      open: async (records) => records.map((record) => this.open(record)),
    }
  }

  private open(record: Uint8Array): Member {
    const member = this.members[(record[0]! << 24) | (record[1]! << 16) | (record[2]! << 8) | record[3]!]
    if (member === undefined) throw new InvalidInputError('No host signed this record.')
    return member
  }
}
