import type { PublicKey } from '@libp2p/interface'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { MAX_REPLICAS } from '../limits.ts'
import { Grant, Signed } from './pb/access.ts'
import { decoding, verify } from './signatures.ts'

/** In wire order. */
export const ROLES = ['writer', 'member'] as const
export type Role = (typeof ROLES)[number]

export interface RingSettings {
  replicas: number
  repairDelayMs: number
}

/** What a peer has proved that it may do. */
export interface Pass {
  role: Role
  /** By the wall clock. */
  expiresAtMs: number
}

export function checkSettings({ replicas, repairDelayMs }: Partial<RingSettings>): void {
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

export async function openGrant(
  ring: PublicKey,
  signed: Uint8Array,
): Promise<Pass & RingSettings & { bearer: Uint8Array }> {
  const { payload, signature } = decoding('The grant', () => Signed.decode(signed))
  if (!(await verify(ring, 'grant', payload, signature))) {
    throw new NotAuthorizedError('The invite was not signed by this ring.')
  }
  const grant = decoding('The grant', () => Grant.decode(payload))
  const role = ROLES[grant.role]
  if (role === undefined) throw new NotAuthorizedError('The invite is for a role that this version does not know.')
  checkSettings(grant)
  return { ...grant, role, expiresAtMs: grant.expiresAtMs === 0 ? Infinity : grant.expiresAtMs }
}

export function checkNotExpired({ expiresAtMs }: Pass, wallMs: number): void {
  if (wallMs < expiresAtMs) return
  throw new NotAuthorizedError(
    `The invite expired at ${new Date(expiresAtMs).toISOString()}. Ask a member for a new one.`,
  )
}
