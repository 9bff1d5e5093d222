import { messageOf } from '../errors.ts'
import type { CheckFindings, SyncParts } from './api.ts'
import { during, type Comparison } from './comparison.ts'
import { DamageMark } from './damage-mark.ts'
import { idOf } from './entries.ts'
import type { PushOptions } from './options.ts'

export interface Verified extends CheckFindings {
  /** What the folder notes once it has sent all that it can mend. */
  mark: string | undefined
}

/** Stands for all the reasons that there are to doubt that the volume has its blocks. */
export function doubtsOf(parts: SyncParts): string | undefined {
  const reasons = [...parts.losses.toSorted(), new DamageMark(parts, parts.volume.info.id).read() ?? []].flat()
  return reasons.length === 0 ? undefined : idOf(reasons.join('\n'))
}

/**
 * A push skips the files that the volume lists already, and a listing does not show that a file's blocks are gone. So
 * it has the volume checked if there is a reason for doubt that this folder has not yet looked into.
 */
export async function verifyIfDue(comparison: Comparison, options: PushOptions): Promise<Verified | undefined> {
  const { parts, synced, report, damage } = comparison
  if (options.watching?.focus.whole === false) return undefined
  const mark = doubtsOf(parts)
  // While hosts are away, a file that seems to be missing may have been deleted on them. Sending it again would undo
  // that, so an unproven state is verified only on request.
  const isDue = !report.stale && (damage !== undefined || mark !== synced.marks.verified)
  if (options.verify !== true && !isDue) return undefined
  try {
    return { ...(await during(parts, 'verifying', () => parts.volume.check())), mark }
  } catch (error) {
    if (options.verify === true || !(error instanceof Error) || error.name !== 'UnavailableError') throw error
    report.note(
      `warning: The volume may have lost data, and cannot be verified now. The next push tries again. ${messageOf(error)}`,
    )
    return undefined
  }
}
