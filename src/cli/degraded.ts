import type { Receipt } from '../index.ts'
import { DEFAULT_REPLICAS } from '../limits.ts'
import { counted } from '../words.ts'
import type { Context } from './context.ts'
import { note, shownTime } from './output.ts'

/** Says whatever makes a write less safe than its user may think. */
export async function warnIfDegraded(context: Context, { copies, degraded, leaseEndsAtMs }: Receipt): Promise<void> {
  if (leaseEndsAtMs !== undefined) {
    note(
      `This open ring keeps data only on a lease, which ends ${shownTime(leaseEndsAtMs)}. While your node runs it renews what you add and your own ` +
        'spaces, as "ringstore renew" does. A key in the shared space has to be put again.',
    )
  }
  if (!degraded && copies >= DEFAULT_REPLICAS) return
  // The write has succeeded, and its result has to be printed whatever becomes of this call.
  const status = await context.call('status').catch(() => undefined)
  if (status !== undefined && status.full.length > 0 && status.members - status.full.length < status.replicas) {
    note(
      `warning: ${status.full.length} of ${counted(status.members, 'host')} ${status.full.length === 1 ? 'is' : 'are'} full, ` +
        `so this may not get all of its ${status.replicas} copies. Remove data, add a host, or raise --capacity.`,
    )
  }
  if (!degraded) return
  if (status?.members === 1 && !status.cutOff) {
    return note('warning: The ring has one live host, so there is only one copy. More are made as hosts join.')
  }
  note(
    `warning: Too few of the usual hosts took the write. There ${copies === 1 ? 'is' : 'are'} at least ` +
      `${counted(copies, 'copy', 'copies')}, but other nodes may not find this until the ring has repaired itself.`,
  )
}
