import type { Shareable } from '../access/api.ts'
import type { Blocks, CallOptions } from '../blocks/api.ts'
import type { RingBlockstore } from '../blocks/blockstore.ts'
import type { Files } from '../files/api.ts'
import type { ListOptions, Pins } from '../pins/api.ts'
import type { Records } from '../records/api.ts'
import type { Tables } from '../tables/api.ts'
import type { Volume, Volumes } from '../volumes/api.ts'

/** What every space has. */
export interface SpaceContents {
  /** Keys whose values change. */
  readonly records: Records
  /** Immutable bytes, by CID. */
  readonly blocks: Blocks
  /** Blocks for Helia and its tools, under the CIDs that those give them, in a private space too. */
  readonly blockstore: RingBlockstore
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
  /** How many of those went back to an earlier state than was asked for, since hosts never had or kept that very one. */
  approximate: number
  /** How many others have changed since, and stay as they are, because hosts no longer have what they were. */
  lost: number
}

/** A space as it is listed. */
export interface SpaceInfo {
  /** As hex. It stays the same whoever is let in or shut out. */
  readonly id: string
  /** Its name in the user's list. One opened by token alone has none. */
  readonly name?: string
  /** A public space is not encrypted, so the hosts that store it can read it. A private space is encrypted. */
  readonly public: boolean
  /** It is the user's own, and was not opened with a token. */
  readonly own: boolean
  /** It is the user's own, or was opened with a write token. */
  readonly writable: boolean
  /** In a list: it is someone else's, and its token has been revoked or has expired. */
  readonly revoked?: true | undefined
}

/** A namespace with an owner. Only the owner's devices, and the holders of write tokens, can change it. */
export interface Space extends SpaceInfo, SpaceContents, Shareable, Synced {}

/** The option that opens a space or a volume for use with no ring. */
export interface LocalOption {
  /** Keeps a replica on this device. Records, tables and volumes are read and written there, and merged in the background. */
  local?: boolean | undefined
}

/** What every space and volume has, local or not. */
export interface Synced {
  /**
   * Resolves once this device and the ring have each other's writes from before the call, however long that takes. It
   * fails if waiting cannot help, as when the token has been revoked. Without `local` there is nothing to wait for.
   */
  synced(options?: CallOptions): Promise<void>
  /** Only if it was opened with `local`. */
  readonly local?: LocalReplica | undefined
}

/** This device's replica of a space or a volume. */
export interface LocalReplica {
  /** It asks nobody. */
  status(options?: CallOptions): Promise<LocalStatus>
  /** Yields the status now, and after each change. */
  watch(options?: CallOptions): AsyncIterable<LocalStatus>
  /** Deletes the replica, and ends its handles in every tab. Without `force`, it fails if any write is unsent. */
  remove(options?: CallOptions & { force?: boolean | undefined }): Promise<void>
}

/** How a replica stands. */
export interface LocalStatus {
  /** The last exchange with the ring reached enough hosts. */
  online: boolean
  /** Some writes are on this device alone. */
  unsent: boolean
  /** It is online, with nothing unsent, and has taken in every change that it has heard of. */
  inStep: boolean
  /** What stands in the way, if it is not that the ring is out of reach. Unsent writes are kept. */
  problem?: Error | undefined
}

/** A node's volumes, which may be local. */
export interface NodeVolumes extends Omit<Volumes, 'create' | 'open'> {
  /** As `Volumes.create`. Making a new volume takes the ring, even with `local`. */
  create(name: string, options?: Parameters<Volumes['create']>[1] & LocalOption): Promise<Volume & Synced>
  /** As `Volumes.open`. With `local`, only the first time on this device takes the ring. */
  open(nameOrToken: string, options?: Parameters<Volumes['open']>[1] & LocalOption): Promise<Volume & Synced>
}

/**
 * - `unused`: nothing rests on this node's recovery secret yet.
 * - `unsaved`: this device keeps the secret, and may have the only copy.
 * - `saved`: the user has it elsewhere, and this device does not keep it.
 */
export type SecretState = 'unused' | 'unsaved' | 'saved'

/** A user's own spaces. Their list is kept in the ring, where only that user's devices can read it. */
export interface Spaces {
  /** Makes a space, private unless `public` is set. If the user has one of that name and kind, it opens that. */
  create(
    name: string,
    options?: CallOptions & LocalOption & { public?: boolean | undefined; w?: number | undefined },
  ): Promise<Space>
  /** Opens a space of the user's by name, or anyone's by token. With `name`, a token is added to the user's list. */
  open(
    nameOrToken: string,
    options?: CallOptions & LocalOption & { name?: string | undefined; w?: number | undefined },
  ): Promise<Space>
  /** In order of name. */
  list(options?: ListOptions): Promise<SpaceInfo[]>
  /**
   * Takes a space off the user's list. One of the user's own is `freed` too: its tokens are revoked, and all that is in
   * it goes to the trash. If the call fails on the way, another finishes it.
   */
  remove(name: string, options?: CallOptions & { w?: number | undefined }): Promise<{ freed: boolean }>
  /**
   * Brings back the last removed space of this name, within the trash period. With `as`, it gets another name, and the
   * next call brings back the one before it.
   */
  undelete(name: string, options?: CallOptions & { as?: string | undefined; w?: number | undefined }): Promise<Rollback>
  /** Whether this node's recovery secret is in use yet. The first `create`, named `open` or `secret` makes it so. */
  hasSecret(): Promise<boolean>
  /** Whether the user still has to save the recovery secret. */
  secretState(): Promise<SecretState>
  /**
   * The recovery secret. Whoever has it and an invite has every one of the user's spaces, and can expel any of the user's
   * devices. It fails with `NotFoundError` once the device no longer keeps the secret.
   */
  secret(): Promise<string>
  /** Says that the user has saved the recovery secret. This device erases it, and so do the user's others. */
  forgetSecret(options?: CallOptions): Promise<void>
  /**
   * Makes this node a device of the user who has this secret, and lists that user's spaces. The device does not keep the
   * secret. Spaces and volumes that it had made or opened under a secret that was never saved come along.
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
