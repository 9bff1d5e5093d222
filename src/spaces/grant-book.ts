// A space's grants, each in a record of its own. A home space's grants are its user's devices.

import { fromString } from 'uint8arrays/from-string'
import { openChain, type Chain, type Grantee } from '../access/chain.ts'
import { GrantRecord } from '../access/pb/authority.ts'
import { decoding } from '../access/signatures.ts'
import { EPOCH_ID_BYTES } from '../access/space-cipher.ts'
import { RingstoreError } from '../errors.ts'
import type { ListOptions } from '../pins/api.ts'
import { asFarAsKnown } from '../pins/pins.ts'
import { chainOf } from '../records/authority.ts'
import { AREAS } from '../records/kind.ts'
import type { RecordStore, WithStore } from '../records/store.ts'
import { contextOf, newestFirst, type OpenedVersion } from '../records/versions.ts'
import { toHex } from '../ring/hash.ts'

/** A grant, or a device, as it is listed. Its chain has been verified, but may have been revoked since. */
export interface ListedGrant {
  chain: Chain
  grantee: Grantee
  /** Sealed under the key of the owner's home space. */
  label: Uint8Array
  /** By the id of its epoch, each key that has been wrapped for it. */
  wraps: Map<string, Uint8Array>
  /** The versions that this was read from, which the next write replaces. */
  versions: OpenedVersion[]
}

export function granteeOf({ grant, device }: Chain): Grantee {
  return grant ?? device!
}

export function encodeLabel(label: object): Uint8Array {
  return fromString(JSON.stringify(label))
}

export class GrantBook {
  constructor(
    private readonly withStore: WithStore,
    private readonly isHome: boolean,
  ) {}

  /** It makes do with any host's answer, since a wrap that it misses only has the caller wait. */
  read(key: string): Promise<ListedGrant | undefined> {
    return this.withStore(undefined, async (store) => {
      const { id } = store.author.address(AREAS.grant, key)
      const record = await store.read(id, { what: "the space's keys" })
      return record && this.grantIn(store, key, record.versions)
    })
  }

  list({ signal, onIncomplete }: ListOptions): Promise<ListedGrant[]> {
    return this.withStore(signal, async (store) => {
      const grants: ListedGrant[] = []
      for await (const { key, versions } of asFarAsKnown(store.list(AREAS.grant, '', signal), onIncomplete))
        grants.push(...[this.grantIn(store, key, versions) ?? []].flat())
      return grants.sort((a, b) => a.grantee.atMs - b.grantee.atMs)
    })
  }

  /** Returns the grant as it is now stored. */
  write(grant: ListedGrant, w?: number): Promise<ListedGrant> {
    const value = GrantRecord.encode({ chain: grant.chain.bytes, label: grant.label, wraps: [...grant.wraps.values()] })
    return this.withStore(undefined, async (store) => {
      const address = store.author.address(AREAS.grant, grant.grantee.key)
      const draft = { value, context: contextOf(grant.versions), ttlMs: Infinity, unencrypted: true }
      // Hosts that are full must not keep anyone from being shut out.
      const { version } = await store.write(address, draft, { w, frees: grant.versions.length > 0 })
      return { ...grant, versions: [version] }
    })
  }

  /** A thief may have written anything here. Only a chain says whom a key may be wrapped for. */
  private grantIn({ author }: RecordStore, key: string, versions: OpenedVersion[]): ListedGrant | undefined {
    const records = newestFirst(versions).flatMap(({ value }) => {
      try {
        const record = decoding('A grant', () => GrantRecord.decode(value ?? new Uint8Array(0)))
        const chain = openChain(record.chain)
        const fits = chain.space === author.keys.id && !chain.byToken && chain.device !== undefined
        return fits && (chain.grant === undefined) === this.isHome && granteeOf(chain).key === key
          ? { ...record, chain }
          : []
      } catch (error) {
        if (error instanceof RingstoreError) return []
        throw error
      }
    })
    const [first] = records
    if (first === undefined) return this.isHome ? deviceThatSigned(key, versions) : undefined
    const wraps = records.flatMap((record) => record.wraps)
    return {
      chain: first.chain,
      grantee: granteeOf(first.chain),
      label: first.label,
      wraps: new Map(wraps.map((wrap) => [toHex(wrap.subarray(0, EPOCH_ID_BYTES)), wrap])),
      versions,
    }
  }
}

/** A stolen device can overwrite its own record, but has to sign that with its chain, and so can still be expelled. */
function deviceThatSigned(key: string, versions: OpenedVersion[]): ListedGrant | undefined {
  const chain = versions.map(chainOf).find((each) => each?.author.device === key)
  return chain && { chain, grantee: granteeOf(chain), label: new Uint8Array(0), wraps: new Map(), versions }
}
