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
  /** A name to show in the list of invites, of up to 64 bytes. */
  name?: string | undefined
}

/** An invite as it is listed. It is not enough to join with. */
export interface InviteInfo {
  /** As hex. `revoke` takes it, or its first 4 or more digits. */
  id: string
  /** The name that the invite was given, or an empty string. */
  name: string
  /** The role of the nodes that join with the invite. */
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
   * Revokes an invite, given as the invite string or the start of its id. Its writers and guests are shut out, and
   * nobody can join with it any more. Nodes that have become members stay, and so does the data stored with it.
   */
  revoke(inviteOrId: string, options?: CallOptions): Promise<InviteInfo>
}
