import { NotFoundError } from '../errors.ts'
import type { Address } from '../records/author.ts'
import { chainOf } from '../records/authority.ts'
import type { RecordStore } from '../records/store.ts'
import type { OpenedVersion } from '../records/versions.ts'
import type { Id } from '../ring/id.ts'
import type { OpenSpace } from '../spaces/keychain.ts'
import type { ReplicaTable } from './block-walk.ts'
import type { LocalKeys } from './local-keys.ts'
import { blockKey } from './replica-dhash.ts'
import type { Replica } from './replica.ts'

/** The two sides of a local space, as one exchange between them sees them. */
export interface Exchange {
  replica: Replica
  localKeys: LocalKeys
  tableAt(address: Address): Promise<ReplicaTable>
  space: OpenSpace
  /** This device's key, as hex. */
  device: string
  /** The space's records in the ring. */
  ring: RecordStore
  signal: AbortSignal
  /** Hears that another device's write is being fetched. */
  onNews(): void
}

/** A block from the ring, once its key is saved. It is `undefined` if there is proof that the ring has none. */
export async function fetchBlock(
  { dhash }: RecordStore,
  localKeys: LocalKeys,
  id: Id,
): Promise<Uint8Array | undefined> {
  const body = (await dhash.get(blockKey(id), { what: `block ${id.slice(0, 12)}` }))?.body
  await localKeys.keepKeysFor([body])
  return body
}

/** By whichever token it was written. All of a device's tokens for a space share one replica, read tokens included. */
export function isThisDevices({ device }: Exchange, version: OpenedVersion): boolean {
  return chainOf(version)?.author.device === device
}

/** Whether hosts would refuse a version now, because its signer has been shut out or its token has expired. */
export function isShutOut({ space, ring }: Exchange, version: OpenedVersion): boolean {
  const chain = chainOf(version)
  return space.guard.status.closureOf(chain) !== undefined || (chain?.grant?.expiresAtMs ?? Infinity) <= ring.wallMs()
}

export function volumeRemoved(): NotFoundError {
  const message =
    'The volume has been removed. Its owner can undelete it. Until then, unsent writes stay on this device.'
  return Object.assign(new NotFoundError(message), { code: 'EREMOVED' })
}
