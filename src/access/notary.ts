import { publicKeyFromProtobuf, publicKeyToProtobuf } from '@libp2p/crypto/keys'
import type { PrivateKey } from '@libp2p/interface'
import { peerIdFromPublicKey } from '@libp2p/peer-id'
import QuickLRU from 'quick-lru'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { DEFAULT_POSITIONS, MAX_ADDRESS_BYTES, MAX_ADDRESSES, MAX_POSITIONS, MEMBER_CACHE_HOSTS } from '../limits.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { PHASES, positionsOf, tagOf, type Member, type Notary } from '../ring/member.ts'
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
    positions: positionsOf(keyring.ring.raw, host, DEFAULT_POSITIONS),
    async sign({ number, phase, addresses }) {
      const payload = MemberRecord.encode({
        publicKey: publicKeyToProtobuf(hostKey.publicKey),
        admission: await keyring.admit(host),
        number,
        addresses: addresses.filter((address) => address.length <= MAX_ADDRESS_BYTES).slice(0, MAX_ADDRESSES),
        positions: DEFAULT_POSITIONS,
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
  if (phase === undefined || fields.positions < 1 || fields.positions > MAX_POSITIONS) {
    throw new InvalidInputError(`The record of ${host} has a phase or a number of positions that is out of range.`)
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
    positions: positionsOf(ring.raw, host, fields.positions),
    record,
    hostTag: tagOf(host),
    recordTag: tagOf(record),
  }
}
