import { BLOCK } from '../blocks/kind.ts'
import { keyOf } from '../dhash/entry.ts'
import type { UnavailableError } from '../errors.ts'
import type { RecordStore } from '../records/store.ts'
import { toHex } from '../ring/hash.ts'
import { LAST_ID } from '../ring/id.ts'
import type { Link } from './chunks.ts'

/**
 * A degraded commit may have left its chunks on any host, so a chunk that its holders lack is not yet lost. Returns the
 * error to report instead of a loss if a host is away, or has one of the chunks after all. With no chunks given, it
 * asks for a block that nobody has, only to learn whether a host is away.
 */
export function doubtAboutLoss({ dhash }: RecordStore, chunks: Link[]): Promise<UnavailableError | undefined> {
  const ids = chunks.length === 0 ? [LAST_ID] : chunks.map(({ id }) => toHex(id))
  return dhash.doubtAboutLoss(ids.map((id) => keyOf(id, BLOCK)))
}
