import type { Stamp, SyncParts } from './api.ts'
import { ContentHash, sameStamp, stampAt } from './entries.ts'
import type { Yielder } from './yielder.ts'

/** A file that cannot be read, or that no longer has this stamp, has none. */
export async function hashOfFile(
  { fs, signal }: Pick<SyncParts, 'fs' | 'signal'>,
  diskPath: string,
  stamp: Stamp,
  yielder: Yielder,
): Promise<string | undefined> {
  const hash = new ContentHash()
  try {
    for (const piece of fs.read(diskPath)) {
      hash.update(piece)
      if (yielder.isDue) await yielder.yieldNow()
    }
    return sameStamp(stamp, stampAt(fs, diskPath)) ? hash.digest() : undefined
  } catch {
    signal.throwIfAborted()
    return undefined
  }
}
