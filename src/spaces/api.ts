import type { Blocks, CallOptions } from '../blocks/api.ts'
import type { Files } from '../files/api.ts'
import type { ListOptions, Pins } from '../pins/api.ts'
import type { Records } from '../records/api.ts'
import type { Tables } from '../tables/api.ts'

/** What every space has. */
export interface SpaceContents {
  /** Keys whose values change. */
  readonly records: Records
  /** Immutable bytes, by CID. */
  readonly blocks: Blocks
  /** Files and folders, by CID. */
  readonly files: Files
  /** How long blocks and files live. */
  readonly pins: Pins
  /** Ordered maps, lists and graphs. */
  readonly tables: Tables
  /**
   * Takes the space's records, tables and pins back to how they were at a time within the hosts' trash period. It does
   * that with new writes, so another rollback can undo it.
   */
  rollback(atMs: number, options?: RollbackOptions): Promise<Rollback>
}

/** The options of `rollback`. */
export interface RollbackOptions extends CallOptions {
  /** Only counts what would change. */
  dryRun?: boolean | undefined
  /** How many hosts must flush each write. */
  w?: number | undefined
}

/** What a rollback has changed. */
export interface Rollback {
  records: number
  /** Tables, lists and graphs. */
  tables: number
  pins: number
  /** How many of those went back to an earlier state than was asked for, since hosts have not kept that very one. */
  approximate: number
  /** How many others have changed since, and stay as they are, because hosts no longer have what they were. */
  lost: number
}

/** A space as it is listed. */
export interface SpaceInfo {
  /** Its public key, as hex. */
  readonly id: string
  /** Its name in the user's list. One opened by token alone has none. */
  readonly name?: string
  /** A public space is not encrypted, so the hosts that store it can read it. A private space is encrypted. */
  readonly public: boolean
  /** This node has its signing key, and not only a read token. */
  readonly writable: boolean
}

/** A namespace with a key of its own. Only those who have that key can change it. */
export interface Space extends SpaceInfo, SpaceContents {
  /** A token with which another node of the ring can read the space, or with `write` also change it. It cannot be revoked. */
  share(options?: { write?: boolean | undefined }): string
}

/** A user's own spaces. Their list is kept in the ring, encrypted under the recovery secret. */
export interface Spaces {
  /** Makes a space, private unless `public` is set. If the user has one of that name and kind, it opens that. */
  create(name: string, options?: CallOptions & { public?: boolean | undefined; w?: number | undefined }): Promise<Space>
  /** Opens a space of the user's by name, or anyone's by token. With `name`, a token is added to the user's list. */
  open(
    nameOrToken: string,
    options?: CallOptions & { name?: string | undefined; w?: number | undefined },
  ): Promise<Space>
  /** In order of name. */
  list(options?: ListOptions): Promise<SpaceInfo[]>
  /** Whether this node has a recovery secret yet. The first `create`, named `open` or `secret` makes one. */
  hasSecret(): Promise<boolean>
  /** The recovery secret. Whoever has it and an invite has every one of the user's spaces. */
  secret(): Promise<string>
  /**
   * Switches this node to another device's recovery secret, and lists that secret's spaces. It fails if this node's
   * present secret has any spaces or volumes.
   */
  recover(secret: string, options?: CallOptions): Promise<SpaceInfo[]>
}

/** What `renewLeases` did. */
export interface Renewal {
  /** How many records were renewed. A record that had been renewed within the last day is skipped. */
  renewed: number
  /** Renew again before then. */
  leaseEndsAtMs: number
}
