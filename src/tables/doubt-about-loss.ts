import { BLOCK } from '../blocks/kind.ts'
import { keyOf } from '../dhash/entry.ts'
import type { UnavailableError } from '../errors.ts'
import type { RecordStore } from '../records/store.ts'
import { toHex } from '../ring/hash.ts'
import { LAST_ID } from '../ring/id.ts'
import type { Link } from './chunks.ts'

/**
 * The error to give in place of a loss, if a host is away or has one of these chunks after all. With no chunks given, it
 * asks for a block that nobody has, which shows who is away.
 */
export function doubtAboutLoss({ dhash }: RecordStore, chunks: Link[]): Promise<UnavailableError | undefined> {
  const ids = chunks.length === 0 ? [LAST_ID] : chunks.map(({ id }) => toHex(id))
  return dhash.doubtAboutLoss(ids.map((id) => keyOf(id, BLOCK)))
}
