import { publicKeyFromProtobuf, publicKeyToProtobuf } from '@libp2p/crypto/keys'
import type { PrivateKey } from '@libp2p/interface'
import { peerIdFromPublicKey } from '@libp2p/peer-id'
import QuickLRU from 'quick-lru'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { MAX_ADDRESS_BYTES, MAX_ADDRESSES, MAX_POSITIONS, MEMBER_CACHE_HOSTS } from '../limits.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { idAt, PHASES, placesOf, tagOf, type Member, type Notary, type Seats } from '../ring/member.ts'
import type { Keyring } from './keyring.ts'
import { MemberRecord, Signed } from './pb/access.ts'
import { decoding, seal, verify } from './signatures.ts'

/** Room for the most addresses, and for an RSA host key with its signature. */
const MAX_RECORD_BYTES = MAX_ADDRESSES * MAX_ADDRESS_BYTES + 4096

export function createNotary(keyring: Keyring, hostKey: PrivateKey): Notary {
  const host = peerIdFromPublicKey(hostKey.publicKey).toString()
  // Gossip repeats records, and each costs two signature checks.
  const verified = new QuickLRU<string, Member>({ maxSize: MEMBER_CACHE_HOSTS })

  async function open(record: Uint8Array): Promise<Member> {
    const name = toHex(sha256(record))
    let member = verified.get(name)
    if (member === undefined) {
      // The copy lets go of the frame that the record came in.
      member = await verifyRecord(keyring, Uint8Array.from(record))
      verified.set(name, member)
    }
    return member
  }

  return {
    host,
    idAt: (index) => idAt(keyring.ring.raw, host, index),
    async sign({ number, phase, addresses, seats, capacityBytes }) {
      const payload = MemberRecord.encode({
        publicKey: publicKeyToProtobuf(hostKey.publicKey),
        admission: await keyring.admit(host),
        number,
        addresses: addresses.filter((address) => address.length <= MAX_ADDRESS_BYTES).slice(0, MAX_ADDRESSES),
        positions: Uint8Array.from(seats.indexes),
        retiring: seats.retiring,
        capacityBytes,
        phase: PHASES.indexOf(phase),
      })
      return open(await seal(hostKey, 'member', payload))
    },
    async open(records) {
      const members: Member[] = []
      for (const record of records) members.push(await open(record))
      return members
    },
  }
}

async function verifyRecord({ ring }: Keyring, record: Uint8Array): Promise<Member> {
  const what = 'A member record'
  if (record.length > MAX_RECORD_BYTES) throw new InvalidInputError(`${what} is over ${MAX_RECORD_BYTES} bytes.`)
  const { payload, signature } = decoding(what, () => Signed.decode(record))
  const fields = decoding(what, () => MemberRecord.decode(payload, { limits: { addresses: MAX_ADDRESSES } }))
  const key = decoding(what, () => publicKeyFromProtobuf(fields.publicKey))
  const host = peerIdFromPublicKey(key).toString()
  const phase = PHASES[fields.phase]
  const seats = { indexes: [...fields.positions], retiring: fields.retiring }
  if (phase === undefined || !areValid(seats) || fields.capacityBytes === 0) {
    throw new InvalidInputError(`The record of ${host} has a phase, positions or a capacity that are out of range.`)
  }
  if (
    !(await verify(ring, 'admission', host, fields.admission)) ||
    !(await verify(key, 'member', payload, signature))
  ) {
    throw new NotAuthorizedError(`The record of ${host} is forged, or is for another ring.`)
  }
  return {
    host,
    number: fields.number,
    phase,
    addresses: fields.addresses,
    seats,
    capacityBytes: fields.capacityBytes,
    ...placesOf(ring.raw, host, seats),
    record,
    hostTag: tagOf(host),
    recordTag: tagOf(record),
  }
}

function areValid({ indexes, retiring }: Seats): boolean {
  const ordered = indexes.every((index, at) => index < MAX_POSITIONS && index > (indexes[at - 1] ?? -1))
  return ordered && (retiring === undefined ? indexes.length > 0 : indexes.length > 1 && indexes.includes(retiring))
}
