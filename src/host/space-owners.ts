// Whose a space is, as a holder can tell from the records that it has.

import { spaceIdOf } from '../access/chain.ts'
import { KEY_BYTES } from '../access/cipher.ts'
import type { Ownership } from '../access/log/purges.ts'
import type { Holdings } from '../dhash/host/holdings.ts'
import { chainOf } from '../records/authority.ts'
import { openRecord, recordLabel, type OpenedRecord } from '../records/kind.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { advance, LAST_ID, type Id } from '../ring/id.ts'
import type { Engine, Labelled } from '../storage/engine.ts'
import type { SpaceRoot } from './pb/operate.ts'

const NO_NAME = new Uint8Array(0)

/** A new space's id is a hash of its root and its origin, so any version that has those proves them. */
export function rootOf({ space, versions }: OpenedRecord): SpaceRoot {
  const id = toHex(space)
  const chain = versions.map(chainOf).find((each) => each?.space === id)
  return chain === undefined ? { key: space } : { key: fromHex(chain.users[0]), origin: chain.origin }
}

export function ownershipOf({ key, origin }: SpaceRoot): Ownership {
  return { root: toHex(key), old: origin === undefined }
}

export function spaceOfRoot({ key, origin }: SpaceRoot): Uint8Array {
  return spaceIdOf(key, origin)
}

/** The root of the space whose id begins with these bytes, if this host has any record of it. */
export async function findRoot(
  holdings: Pick<Holdings, 'head' | 'engine'>,
  start: Uint8Array,
): Promise<SpaceRoot | undefined> {
  const [place] = await holdings.engine.find(recordLabel(start, NO_NAME), undefined, 1)
  const head = place && (await holdings.head(place.key))
  return head && rootOf(openRecord(head.state))
}

/** The ids of the spaces that this host has records of. */
export async function* storedSpaces(engine: Pick<Engine, 'find'>): AsyncGenerator<Id> {
  const records = recordLabel(NO_NAME, NO_NAME)
  for (let after: Labelled | undefined; ;) {
    const [next] = await engine.find(records, after, 1)
    if (next === undefined) return
    const id = next.label.slice(records.length, records.length + 2 * KEY_BYTES)
    yield id
    if (id === LAST_ID) return
    after = { label: records + advance(id, 1n), key: '' }
  }
}
