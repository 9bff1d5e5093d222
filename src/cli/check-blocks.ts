import { NotFoundError, UnavailableError } from '../errors.ts'
import type { CheckReport, Pin } from '../index.ts'
import { counted } from '../words.ts'
import type { Context } from './context.ts'
import { note } from './output.ts'
import { shortId } from './pin-lines.ts'
import { withProgress } from './progress.ts'

export async function checkBlocks(context: Context, path: string, space: string | undefined): Promise<CheckReport> {
  return withProgress({ label: 'Checked', describe: (done) => counted(done, 'block') }, (report) =>
    context.call('check', { params: { path, space }, onProgress: ({ blocks }) => report({ done: blocks }) }),
  )
}

/** A pin that had ended comes back whether or not its blocks are still in the trash, so this fails if they are not. */
export async function requireBlocksOf(context: Context, pin: Pin, space: string | undefined): Promise<void> {
  if (pin.cid === undefined)
    return note('warning: The pin is not that of a finished add, so its blocks cannot be checked.')
  const { missing, unavailable } = await checkBlocks(context, pin.cid, space)
  if (missing > unavailable) {
    throw new NotFoundError(
      `The pin is back, but the data is not whole: at least ${counted(missing - unavailable, 'block')} had already ` +
        `been reclaimed. Add the original again, and end this pin with "ringstore rm ${shortId(pin)}".`,
    )
  }
  if (unavailable > 0) {
    throw new UnavailableError(
      `The pin is back, but no host that answered has ${counted(unavailable, 'block')}. ` +
        `Run "ringstore check ${pin.cid}" when the others have returned.`,
    )
  }
}
