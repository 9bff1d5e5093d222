import type { Context } from './context.ts'
import { counted, note } from './output.ts'

export async function warnIfDegraded(
  context: Context,
  { copies, degraded }: { copies: number; degraded: boolean },
): Promise<void> {
  if (!degraded) return
  // The write has succeeded, and its result has to be printed whatever becomes of this call.
  const status = await context.call('status').catch(() => undefined)
  if (status?.members === 1 && !status.cutOff) {
    return note('warning: The ring has one live host, so there is only one copy. More are made as hosts join.')
  }
  note(
    `warning: Too few of the usual hosts took the write. There ${copies === 1 ? 'is' : 'are'} at least ` +
      `${counted(copies, 'copy', 'copies')}, but other nodes may not find this until the ring has repaired itself.`,
  )
}
