import { publicKeyFromRaw } from '@libp2p/crypto/keys'
import type { PublicKey } from '@libp2p/interface'
import { concat } from 'uint8arrays/concat'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { MAX_REPLICAS } from '../limits.ts'
import { toHex } from '../ring/hash.ts'
import { Grant, Signed } from './pb/access.ts'
import { decoding, verify } from './signatures.ts'

/** In wire order. Each may do all that those before it may. */
export const ROLES = ['guest', 'writer', 'member'] as const
export type Role = (typeof ROLES)[number]

const INVITE_ID_BYTES = 8

export interface RingSettings {
  replicas: number
  repairDelayMs: number
  /** Only an open ring has one. */
  addressQuotaBytes?: number | undefined
}

/** What an invite allows. */
export interface Terms {
  role: Role
  /** By the wall clock. */
  expiresAtMs: number
  quotaBytes?: number | undefined
  quotaEachBytes?: number | undefined
}

/** What a peer has proved that it may do. */
export interface Pass extends Terms {
  /** The id of its invite. A member that has the ring key shows none. */
  invite?: string | undefined
  /** The key of the device that made its invite. One of an open ring, or of format 1, has none. */
  maker?: string | undefined
  /** Its invite is a member's, so it may ask to be put on the roster. Until then it is a writer. */
  mayJoin?: boolean | undefined
  /** Stands for its IP address, where that has a quota. */
  address?: string | undefined
}

export interface OpenedGrant extends Terms, RingSettings {
  invite: string
  bearer: Uint8Array
  maker: string | undefined
  /** The start of the id of the statement that claimed the ring. */
  claim: string | undefined
}

export function atLeast(role: Role, least: Role): boolean {
  return ROLES.indexOf(role) >= ROLES.indexOf(least)
}

export function checkQuota(name: string, bytes: number | undefined): void {
  if (bytes === undefined || (Number.isSafeInteger(bytes) && bytes >= 0)) return
  throw new InvalidInputError(`${name} must be a whole number of bytes, 0 or more.`)
}

export function checkSettings({ replicas, repairDelayMs, addressQuotaBytes }: Partial<RingSettings>): void {
  checkQuota('addressQuotaBytes', addressQuotaBytes)
  if (replicas !== undefined && !(Number.isInteger(replicas) && replicas >= 1 && replicas <= MAX_REPLICAS)) {
    throw new InvalidInputError(`The number of replicas must be a whole number from 1 to ${MAX_REPLICAS}.`)
  }
  if (repairDelayMs !== undefined) checkDuration('The repair delay', repairDelayMs)
}

export function checkDuration(what: string, durationMs: number): void {
  // The bound, some 35,000 years, keeps a deadline exact as a number.
  if (typeof durationMs !== 'number' || !(durationMs > 0 && durationMs < 2 ** 50)) {
    throw new InvalidInputError(`${what} must be a finite time above zero.`)
  }
}

/** What the signature of a grant covers. A device's key does not say which ring it is for, so the ring's id is added. */
export function signedGrant(ring: PublicKey, payload: Uint8Array, hasMaker: boolean): Uint8Array {
  return hasMaker ? concat([ring.raw, payload]) : payload
}

/**
 * Verifies a signed grant and reads it. Its expiry is left to the caller, who has the clock, and so is whether its maker
 * is on the roster.
 */
export async function openGrant(ring: PublicKey, signed: Uint8Array): Promise<OpenedGrant> {
  const { payload, signature } = decoding('The grant', () => Signed.decode(signed))
  const { maker, claim, ...grant } = decoding('The grant', () => Grant.decode(payload))
  const signer = maker === undefined ? ring : decoding('The grant', () => publicKeyFromRaw(maker))
  if (!(await verify(signer, 'grant', signedGrant(ring, payload, maker !== undefined), signature))) {
    throw new NotAuthorizedError('The invite was not signed by this ring.')
  }
  const role = ROLES[grant.role]
  if (role === undefined) throw new NotAuthorizedError('The invite is for a role that this version does not know.')
  checkSettings(grant)
  const invite = toHex(grant.bearer.subarray(0, INVITE_ID_BYTES))
  const expiresAtMs = grant.expiresAtMs === 0 ? Infinity : grant.expiresAtMs
  return { ...grant, role, invite, expiresAtMs, maker: maker && toHex(maker), claim: claim && toHex(claim) }
}

export function checkNotExpired({ expiresAtMs }: Terms, wallMs: number): void {
  if (wallMs < expiresAtMs) return
  throw new NotAuthorizedError(
    `The invite expired at ${new Date(expiresAtMs).toISOString()}. Ask a member for a new one.`,
  )
}
