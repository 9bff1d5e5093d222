import type { Role } from '../access/grant.ts'
import type { CallOptions } from '../blocks/api.ts'

export type { Role }

/** What an invite grants. */
export interface InviteOptions extends CallOptions {
  /**
   * A member stores data and can invite others. A writer only reads and writes. A guest reads the blocks whose CIDs it
   * knows, and writes only its own spaces. The default is member.
   */
  role?: Role | undefined
  /** By default a member invite to a closed ring lasts 24 hours, and any other does not expire. */
  expiresInMs?: number | undefined
  /** What all who use the invite may store together. The default is nothing for guests, and no limit for writers. */
  quotaBytes?: number | undefined
  /** What each space, and each IP address, may store of that. */
  quotaEachBytes?: number | undefined
  /** For the list of invites, of up to 64 bytes. */
  name?: string | undefined
}

/** An invite as it is listed. It is not enough to join with. */
export interface InviteInfo {
  /** As hex. `revoke` takes it, or its first 4 or more digits. */
  id: string
  /** The one that it was given, or empty. */
  name: string
  /** What it makes of those who use it. */
  role: Role
  /** One that is both revoked and expired is `revoked`. */
  state: 'valid' | 'expired' | 'revoked'
  /** When it was first listed. */
  createdAtMs: number
  /** It is absent if the invite never expires. */
  expiresAtMs?: number | undefined
  /** What all who use it may store together, if there is a limit. */
  quotaBytes?: number | undefined
  /** What each space, and each IP address, may store of that. */
  quotaEachBytes?: number | undefined
}

/** The invites that any member has made. Only members can see them. */
export interface Invites {
  /** Oldest first. */
  list(options?: CallOptions): Promise<InviteInfo[]>
  /**
   * Shuts out the writers and guests of an invite, given as itself or by the start of its id. Nobody can join with it any
   * more, but those who have become members stay. What was stored with it stays too.
   */
  revoke(inviteOrId: string, options?: CallOptions): Promise<InviteInfo>
}
