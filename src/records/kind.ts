import { publicKeyFromRaw } from '@libp2p/crypto/keys'
import type { PublicKey } from '@libp2p/interface'
import QuickLRU from 'quick-lru'
import { concat } from 'uint8arrays/concat'
import { equals } from 'uint8arrays/equals'
import { KEY_BYTES, SEAL_BYTES } from '../access/cipher.ts'
import { decoding, verify } from '../access/signatures.ts'
import { keyOf, type Kind } from '../dhash/entry.ts'
import { InvalidInputError, NotAuthorizedError, TooLargeError } from '../errors.ts'
import { LEASE_GRACE_MS, MAX_KEY_BYTES, MAX_VALUE_BYTES } from '../limits.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import type { Key, Label } from '../storage/engine.ts'
import { hasOutlived } from '../time/ring-clock.ts'
import { droppedVersions } from './dropped.ts'
import { RecordState } from './pb/records.ts'
import { coverage, isDeletion, openVersion, renewedAtMs, survivors, type OpenedVersion } from './versions.ts'

export const RECORD_CODE = 1
export const ACTOR_BYTES = 12
export const SPACE_TAG_BYTES = 8
/** The first byte of a record's name keeps users' keys apart from Ringstore's own. */
export const AREAS = { user: 0, pin: 1, table: 2, provider: 3, archive: 4 } as const

/** Each costs a signature check. A context that names them all still fits on a command line. */
const MAX_VERSIONS = 2048
/** Reading a record again is common, and a signature takes ten times as long to check as the rest. */
const REMEMBERED_SIGNATURES = 4096
const REMEMBERED_KEYS = 256

export interface OpenedRecord extends Omit<RecordState, 'versions'> {
  versions: OpenedVersion[]
}

export function recordId(space: Uint8Array, name: Uint8Array): Id {
  return toHex(sha256(space, name))
}

export function recordKey(id: Id): Key {
  return keyOf(id, { code: RECORD_CODE })
}

export function recordLabel(space: Uint8Array, name: Uint8Array): Label {
  return toHex(concat([Uint8Array.of(RECORD_CODE), space, name]))
}

/** What a holder charges a space's entries to. It takes the first bytes of the space's key. */
export function accountOfSpace(space: Uint8Array): string {
  return `s:${toHex(space.subarray(0, SPACE_TAG_BYTES))}`
}

/** What a version's signature covers. */
export function signedBytes(id: Id, claim: Uint8Array): Uint8Array {
  return concat([fromHex(id), claim])
}

export function openRecord(state: Uint8Array): OpenedRecord {
  return decoding('A record', () => {
    // A reader merges what several holders have, each of which is within the limit.
    const record = RecordState.decode(state, { limits: { versions: 32 * MAX_VERSIONS } })
    return { ...record, versions: record.versions.map(openVersion) }
  })
}

/**
 * A record has no body. Its state is its concurrent versions, each signed by the key of its space. In an open ring
 * it lasts for `leaseMs` after the newest of them.
 */
export function createRecordKind(leaseMs?: number): Kind {
  const checked = new QuickLRU<string, true>({ maxSize: REMEMBERED_SIGNATURES })
  const keys = new QuickLRU<string, PublicKey>({ maxSize: REMEMBERED_KEYS })

  function keyOfSpace(space: Uint8Array): PublicKey {
    const name = toHex(space)
    const key = keys.get(name) ?? publicKeyFromRaw(Uint8Array.from(space))
    keys.set(name, key)
    return key
  }

  async function checkSignature(id: Id, space: Uint8Array, { claim, signature }: OpenedVersion): Promise<void> {
    const signed = signedBytes(id, claim)
    const name = toHex(sha256(Uint8Array.of(signature.length), signature, signed))
    if (checked.get(name) === true) return
    if (!(await verify(keyOfSpace(space), 'version', signed, signature))) {
      throw new NotAuthorizedError('A version of the record is not signed by the key of its space.')
    }
    checked.set(name, true)
  }

  return {
    code: RECORD_CODE,
    hasBody: false,
    leastPrefixBytes: 1 + KEY_BYTES,

    validateBody(_id, body) {
      if (body.length > 0) throw new InvalidInputError('A record has no body.')
    },

    async validateState(id, state) {
      const { space, name, versions } = openRecord(state)
      if (space.length !== KEY_BYTES || recordId(space, name) !== id || versions.length === 0) {
        throw new InvalidInputError('The record does not belong at this id, or has no version.')
      }
      if (name.length > 1 + MAX_KEY_BYTES + SEAL_BYTES)
        throw new TooLargeError(`A key may have ${MAX_KEY_BYTES} bytes.`)
      for (const version of versions) {
        checkVersion(version)
        await checkSignature(id, space, version)
      }
    },

    checkLimits(state) {
      if (RecordState.decode(state).versions.length <= MAX_VERSIONS) return
      throw new TooLargeError(`A record may have ${MAX_VERSIONS} concurrent versions. Merge them first.`)
    },

    merge(a, b) {
      const record = openRecord(a)
      return RecordState.encode({ ...record, versions: survivors([...record.versions, ...openRecord(b).versions]) })
    },

    dropped(before, after, wallMs) {
      const record = openRecord(before)
      if (record.name[0] === AREAS.provider || record.name[0] === AREAS.archive) return undefined
      return droppedVersions(record, openRecord(after).versions, wallMs)
    },

    labels(state) {
      const { space, name } = RecordState.decode(state)
      return [recordLabel(space, name)]
    },

    hasLapsed:
      leaseMs === undefined
        ? undefined
        : (state, clock) => clock.provenAgeMs(renewedAtMs(openRecord(state).versions)) > leaseMs + LEASE_GRACE_MS,

    checkLease(state, wallMs) {
      if (leaseMs === undefined || renewedAtMs(openRecord(state).versions) <= wallMs + LEASE_GRACE_MS) return
      throw new InvalidInputError("The write is dated days ahead. Check this node's clock.")
    },

    prune(state, clock) {
      const record = openRecord(state)
      const spent = ({ value, dot, expiresAtMs }: OpenedVersion): boolean =>
        value !== undefined && expiresAtMs !== 0 && hasOutlived(clock, dot.atMs, expiresAtMs)
      // An ended pin keeps its few bytes, so that it can be restored.
      if (record.name[0] === AREAS.pin || !record.versions.some(spent)) return state
      const versions = record.versions.map((version) => (spent(version) ? { ...version, value: undefined } : version))
      return RecordState.encode({ ...record, versions })
    },
  }
}

function checkVersion(version: OpenedVersion): void {
  const { dot, context, value, valueHash, expiresAtMs, signature } = version
  const wellFormed = [dot, ...context].every(
    ({ actor, counter }) => actor.length === ACTOR_BYTES && counter >= 1 && Number.isSafeInteger(counter + 1),
  )
  if (!wellFormed || coverage(context)(dot))
    throw new InvalidInputError('A version of the record has a malformed dot or context.')
  if (signature.length !== 64) throw new NotAuthorizedError('A version of the record has no valid signature.')
  if (value === undefined) {
    if (!isDeletion(version) && expiresAtMs === 0)
      throw new InvalidInputError('A version of the record lacks its value.')
  } else if (value.length > MAX_VALUE_BYTES + SEAL_BYTES) {
    throw new TooLargeError(`A value may have ${MAX_VALUE_BYTES} bytes.`)
  } else if (!equals(sha256(value), valueHash)) {
    throw new NotAuthorizedError('A value of the record is not the one that was signed.')
  }
}
