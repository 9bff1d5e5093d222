import { base32 } from 'multiformats/bases/base32'
import { concat } from 'uint8arrays/concat'
import { equals } from 'uint8arrays/equals'
import { InvalidInputError } from '../errors.ts'
import { sha256 } from '../ring/hash.ts'
import { Invite } from './pb/access.ts'
import { decoding } from './signatures.ts'

export type { Invite }

const PREFIX = 'ringstore1'
const CHECKSUM_BYTES = 4
/** Several times what the most addresses that an invite can carry take. */
const MAX_INVITE_LENGTH = 32_768

function checksumOf(bytes: Uint8Array): Uint8Array {
  return sha256(bytes).subarray(0, CHECKSUM_BYTES)
}

export function formatInvite(invite: Invite): string {
  const bytes = Invite.encode(invite)
  return PREFIX + base32.baseEncode(concat([bytes, checksumOf(bytes)]))
}

/** Reads an invite in any case, and through the spaces, line breaks and quotes that pasting adds. */
export function parseInvite(pasted: string): Invite {
  if (typeof pasted !== 'string' || pasted.length > MAX_INVITE_LENGTH) throw notAnInvite()
  const text = pasted.replace(/[\s\p{Cf}\p{Quotation_Mark}`]/gu, '').toLowerCase()
  if (!text.startsWith(PREFIX)) throw notAnInvite()
  const damaged = new InvalidInputError('The invite is damaged or cut short. Copy all of it again.')
  let bytes: Uint8Array
  try {
    bytes = base32.baseDecode(text.slice(PREFIX.length))
  } catch {
    throw damaged
  }
  const body = bytes.subarray(0, -CHECKSUM_BYTES)
  if (!equals(checksumOf(body), bytes.subarray(-CHECKSUM_BYTES))) throw damaged
  return decoding('The invite', () => Invite.decode(body))
}

function notAnInvite(): InvalidInputError {
  return new InvalidInputError(
    `That is not an invite: one begins with "${PREFIX}". A member makes one with "ringstore invite".`,
  )
}
