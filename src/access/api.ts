export type { AuthorInfo } from './chain.ts'

/** The options of a call that has no others. */
interface CallOptions {
  /** Cancels the call. */
  signal?: AbortSignal | undefined
}

/** The options of `share`. */
export interface ShareOptions {
  /** The token can also change things. It can never remove the space, shorten its history or end another's pin. */
  write?: boolean | undefined
  /** A name to list the token under, and to revoke it by: one line of up to 128 bytes. */
  name?: string | undefined
  /** By default a token lasts until it is revoked. */
  expiresInMs?: number | undefined
}

/** A token as it is listed. It is not enough to open anything. */
export interface ShareInfo {
  /** As hex. `unshare` takes it, or its first 4 or more digits. */
  id: string
  /** The name that the token was given, or an empty string. */
  name: string
  write: boolean
  state: 'valid' | 'expired' | 'revoked'
  createdAtMs: number
  /** It is absent if the token never expires. */
  expiresAtMs?: number
  /** The key of the device that made it. The tokens of the first release, which are listed as one, have none. */
  device?: string
}

/** What `unshare` has done. */
export interface Unshared extends ShareInfo {
  /** The space is from the first release, and all the tokens that were made for it then have ended too. */
  endedOldTokens: boolean
  /** If some hosts were out of reach, what stood in the way. The user's devices finish the work by themselves. */
  unfinished?: string | undefined
}

/** The calls on the tokens of a space or a volume. */
export interface Shareable {
  /**
   * A new token, with which another node of the ring can read, or with `write` also change things. Someone who has only
   * a token gets that same token back, or its half for reading.
   */
  share(options?: ShareOptions): string
  /** The tokens that the owner has made, oldest first. */
  shares(options?: CallOptions): Promise<ShareInfo[]>
  /**
   * Revokes a token, given as itself, by its name or by its id. Its holder can then write nothing, and in a private space
   * read nothing that is written afterwards. What it wrote stays, and other tokens go on working.
   */
  unshare(tokenOrId: string, options?: CallOptions): Promise<Unshared>
}
