import { publicKeyFromProtobuf, publicKeyToProtobuf } from '@libp2p/crypto/keys'
import type { PrivateKey } from '@libp2p/interface'
import { peerIdFromPublicKey } from '@libp2p/peer-id'
import QuickLRU from 'quick-lru'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { DEFAULT_POSITIONS, MAX_ADDRESS_BYTES, MAX_ADDRESSES, MAX_POSITIONS, MEMBER_CACHE_HOSTS } from '../limits.ts'
import { sha256, toHex } from '../ring/hash.ts'
import {
  idAt,
  isZone,
  phaseOf,
  PHASES,
  placesOf,
  tagOf,
  type Host,
  type Member,
  type MemberRecords,
  type PositionIndexes,
} from '../ring/member.ts'
import { isReplicas } from '../ring/replicas.ts'
import { FEATURES, isFeatureName, MAX_FEATURES, PROTOCOL } from '../ring/versions.ts'
import { openName, sealName } from './host-names.ts'
import type { Keyring } from './keyring.ts'
import { originAmong, type Origin } from './origin.ts'
import { MemberRecord, Signed } from './pb/access.ts'
import { decoding, seal, verify } from './signatures.ts'

/** Room for the most addresses and features, and for an RSA host key with its signature. */
const MAX_RECORD_BYTES = MAX_ADDRESSES * MAX_ADDRESS_BYTES + 4096

/**
 * Signs and verifies member records with real keys. In an open ring, the host's positions follow from its `addresses`.
 */
export function createMemberRecords(
  keyring: Keyring,
  hostKey: PrivateKey,
  addresses: () => Uint8Array[] = () => [],
): MemberRecords {
  const host = peerIdFromPublicKey(hostKey.publicKey).toString()
  // Gossip repeats records, and each costs two signature checks.
  const verified = new QuickLRU<string, Member>({ maxSize: MEMBER_CACHE_HOSTS })

  const origin = (): string | undefined => originIn(keyring, host, addresses)?.address

  async function open(record: Uint8Array): Promise<Member> {
    // A record that was read before this node had the key to hosts' names has to be read again.
    const name = toHex(sha256(record)) + (keyring.sharedSeed === undefined ? ' unnamed' : '')
    let member = verified.get(name)
    if (member === undefined) {
      // The record is a view of a network frame. Cache a copy, or the cache would keep the whole frame in memory.
      member = await verifyRecord(keyring, Uint8Array.from(record))
      verified.set(name, member)
    }
    return member
  }

  return {
    host,
    origin,
    idAt: (index) => idAt(keyring.ring.raw, { host, origin: origin() }, index),
    async sign({
      number,
      phase,
      addresses,
      positionIndexes,
      capacityBytes,
      zone,
      name,
      full,
      features = [],
      replicas,
    }) {
      const payload = MemberRecord.encode({
        publicKey: publicKeyToProtobuf(hostKey.publicKey),
        admission: await keyring.admit(host),
        number,
        addresses: addresses.filter((address) => address.length <= MAX_ADDRESS_BYTES).slice(0, MAX_ADDRESSES),
        positions: Uint8Array.from(positionIndexes.indexes),
        retiring: positionIndexes.retiring,
        capacityBytes,
        zone,
        name: sealName(keyring, host, name),
        full,
        phase: PHASES.indexOf(phase),
        protocol: PROTOCOL,
        features: [...features],
        replicas: replicas && Uint8Array.from(replicas),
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

function originIn({ open }: Keyring, host: Host, addresses: () => Uint8Array[]): Origin | undefined {
  if (!open) return undefined
  const origin = decoding(`An address of ${host}`, () => originAmong(addresses()))
  if (origin !== undefined) return origin
  throw new InvalidInputError(
    `A member of an open ring has to listen on or announce an IP address, and ${host} has none.`,
  )
}

async function verifyRecord(keyring: Keyring, record: Uint8Array): Promise<Member> {
  const { ring, open } = keyring
  const what = 'A member record'
  if (record.length > MAX_RECORD_BYTES) throw new InvalidInputError(`${what} is over ${MAX_RECORD_BYTES} bytes.`)
  const { payload, signature } = decoding(what, () => Signed.decode(record))
  const fields = decoding(what, () => MemberRecord.decode(payload, { limits: { addresses: MAX_ADDRESSES } }))
  const key = decoding(what, () => publicKeyFromProtobuf(fields.publicKey))
  const host = peerIdFromPublicKey(key).toString()
  const features = fields.features.filter(isFeatureName).slice(0, MAX_FEATURES)
  const claimed = { indexes: [...fields.positions], retiring: fields.retiring }
  // A member with features that this version lacks may choose its positions in a way that looks invalid here. If its
  // record were dropped, this node could answer "not found" for keys that the member holds. So it is kept, marked as
  // unplaceable. An open ring allows no such thing, since anyone could claim to be a newer version.
  const unplaceable = !open && !areValid(claimed) && features.some((feature) => !FEATURES.includes(feature))
  const positionIndexes: PositionIndexes = unplaceable ? { indexes: [0] } : claimed
  const greedy = open && (positionIndexes.indexes.length > DEFAULT_POSITIONS || positionIndexes.retiring !== undefined)
  const badZone = fields.zone !== undefined && !isZone(fields.zone)
  if (!areValid(positionIndexes) || greedy || badZone || fields.capacityBytes === 0) {
    throw new InvalidInputError(`The record of ${host} has positions, a zone or a capacity that are out of range.`)
  }
  const [wanted, ...former] = new Set(fields.replicas)
  // In an open ring a stranger could otherwise have the copies near it dropped.
  if (!fields.replicas.every(isReplicas) || (open && wanted !== undefined))
    throw new InvalidInputError(`The record of ${host} states a number of copies that this ring cannot have.`)
  if (
    !(await verify(ring, 'admission', host, fields.admission)) ||
    !(await verify(key, 'member', payload, signature))
  ) {
    throw new NotAuthorizedError(`The record of ${host} is forged, or is for another ring.`)
  }
  const origin = originIn(keyring, host, () => fields.addresses)
  return {
    host,
    number: fields.number,
    phase: phaseOf(fields.phase),
    addresses: fields.addresses,
    positionIndexes,
    capacityBytes: fields.capacityBytes,
    zone: origin?.network ?? fields.zone,
    name: openName(keyring, host, fields.name),
    full: fields.full,
    features,
    replicas: wanted === undefined ? undefined : [wanted, ...former],
    protocol: fields.protocol ?? 1,
    unplaceable,
    origin: origin?.address,
    ...placesOf(ring.raw, { host, origin: origin?.address }, positionIndexes),
    record,
    hostTag: tagOf(host),
    recordTag: tagOf(record),
  }
}

function areValid({ indexes, retiring }: PositionIndexes): boolean {
  const ordered = indexes.every((index, at) => index < MAX_POSITIONS && index > (indexes[at - 1] ?? -1))
  return ordered && (retiring === undefined ? indexes.length > 0 : indexes.length > 1 && indexes.includes(retiring))
}
