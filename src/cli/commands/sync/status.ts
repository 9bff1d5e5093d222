import type { Command } from 'commander'
import { UnavailableError } from '../../../errors.ts'
import { realPathOf } from '../../../sync/disk.ts'
import type { SomePaths, SyncStatus } from '../../../sync/index.ts'
import { counted } from '../../../words.ts'
import { parseDurationMs, parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { aligned, note, shownName, shownText } from '../../output.ts'

const SHOWN_PATHS = 5

export function lsCommand(parent: Command, context: Context): void {
  parent
    .command('ls')
    .summary('say how each folder stands, and how many copies its last changes have')
    .action(async () => {
      const folders = await context.call('syncList')
      if (folders.length === 0) note('No folder is kept in step. "ringstore sync add DIR NAME" adds one.')
      const [heading, ...rows] = aligned([['STATE', 'COPIES', 'FILES', 'VOLUME', 'FOLDER'], ...folders.map(rowOf)])
      const lines = folders.flatMap((folder, index) => [rows[index]!, ...detailsOf(folder).map((line) => `  ${line}`)])
      await context.result({ folders }, folders.length === 0 ? [] : [heading!, ...lines])
    })
}

export function waitCommand(parent: Command, context: Context): void {
  parent
    .command('wait')
    .summary('return when a folder is in step')
    .description(
      'Returns once all that has changed so far, here and in the volume, has been carried over. It waits out an ' +
        'outage, and fails if you have to act first. It warns if hosts are away.',
    )
    .argument('<dir>', 'the folder', parseNonEmpty)
    .option('--timeout <duration>', 'give up after this long, with the exit status 4', parseDurationMs)
    .action(async (folder: string, { timeout }: { timeout?: number }) => {
      const dir = realPathOf(folder)
      const expired = timeout === undefined ? [] : [AbortSignal.timeout(Math.min(timeout, 2 ** 31 - 1))]
      const signal = AbortSignal.any([context.signal, ...expired])
      const client = await context.connect()
      const status = await client.call('syncWait', { params: { dir } }, signal).catch(async (error: unknown) => {
        if (expired[0]?.aborted !== true) throw error
        const now = (await context.call('syncList')).find((each) => each.dir === dir)
        throw new UnavailableError(['The folder is not in step yet.', ...(now ? detailsOf(now) : [])].join(' '))
      })
      const isStuck =
        status.needsConfirmation || status.failed.count > 0 || (status.state === 'waiting' && !status.stale)
      if (isStuck) throw new Error(['The folder is not in step.', ...detailsOf(status)].join(' '))
      for (const line of detailsOf(status)) note(`warning: ${line}`)
      await context.result(status, [status.stale ? 'In step with the hosts that are in reach.' : 'In step.'])
    })
}

function rowOf({ state, copies, shortOfCopies, files, volume, dir }: SyncStatus): string[] {
  const shown = copies === undefined ? '-' : `${copies}${shortOfCopies ? ' (short)' : ''}`
  return [state, shown, files.toLocaleString('en-US'), shownName(volume), shownName(dir)]
}

function detailsOf(status: SyncStatus): string[] {
  const { reason, failed, heldDeletions, unsettled, conflicts, copies, shortOfCopies, readOnly, watched } = status
  return [
    reason,
    ...failed.messages.slice(0, SHOWN_PATHS),
    listed('Deleted here', heldDeletions),
    listed('Still being changed, or open in a program', unsettled),
    listed('Conflict copies, to keep or delete', conflicts),
    shortOfCopies && `Its last changes are short of copies: they have ${counted(copies!, 'copy', 'copies')}.`,
    readOnly && 'The volume is read-only, so changes here stay here.',
    !watched && 'The system has no more watches, so changes are found by scanning. Raise fs.inotify.max_user_watches.',
  ].flatMap((line) => (line ? shownText(line) : []))
}

function listed(what: string, { count, paths }: SomePaths): string | undefined {
  const more = count > SHOWN_PATHS ? ` and ${(count - SHOWN_PATHS).toLocaleString('en-US')} more` : ''
  return count === 0 ? undefined : `${what}: ${paths.slice(0, SHOWN_PATHS).map(shownName).join(', ')}${more}.`
}
