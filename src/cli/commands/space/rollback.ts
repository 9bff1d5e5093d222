import { InvalidArgumentError, type Command } from 'commander'
import { NotFoundError } from '../../../errors.ts'
import type { Rollback } from '../../../index.ts'
import { counted } from '../../../words.ts'
import { parseNonEmpty, parsePastTimeMs } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { minCopiesOption } from '../../options.ts'
import { shownTime } from '../../output.ts'
import { ringTimeOf } from '../../ring-time.ts'
import { confirm } from '../volume/confirm.ts'

interface Flags {
  shared?: boolean
  dryRun?: boolean
  yes?: boolean
  minCopies?: number
}

export function rollbackCommand(parent: Command, context: Context): void {
  parent
    .command('rollback')
    .summary('take a space back to an earlier time')
    .description(
      "Takes a space's records, tables and pins back to how they were at a time within the hosts' trash period. " +
        'Another rollback can undo it.',
    )
    .usage('[options] <name|--shared> <time>')
    .argument('[name]', 'the space', parseNonEmpty)
    .argument('[time]', 'a date such as "2026-12-31 14:30", or how long ago, such as 2h')
    .option('--shared', "the ring's shared space, in place of a name")
    .option('--dry-run', 'only count what would change')
    .option('-y, --yes', 'do not ask')
    .addOption(minCopiesOption())
    .action(async (first: string | undefined, second: string | undefined, flags: Flags, command: Command) => {
      const [space, time, extra] = flags.shared === true ? [undefined, first, second] : [first, second]
      if (time === undefined || extra !== undefined)
        command.error("error: give a space's name or --shared, and a time.")
      checkTime(time, command)
      const atMs = await ringTimeOf(context, time)
      const call = (dryRun: boolean): Promise<Rollback> =>
        context.call('spaceRollback', { params: { space, atMs, dryRun, minCopies: flags.minCopies } })
      const summary = ({ records, tables, pins }: Rollback): string =>
        `${counted(records, 'record')}, ${counted(tables, 'table')} and ${counted(pins, 'pin')} back to ${shownTime(atMs)}`

      const { dryRun = false, yes = false } = flags
      if (!dryRun && !yes)
        await confirm(
          context,
          `This takes ${summary(await call(true))}, for everyone.`,
          undefined,
          'Nothing was changed.',
        )
      const undoAt = new Date(await ringTimeOf(context, '1ms')).toISOString()
      const result = await call(dryRun)
      const { approximate, lost } = result
      await context.result(result, [
        dryRun ? `Would take ${summary(result)}.` : `Took ${summary(result)}. To undo that, roll back to ${undoAt}.`,
        ...(approximate > 0 ? [`For ${approximate}, hosts have only a state from before that time.`] : []),
      ])
      if (lost > 0)
        throw new NotFoundError(`${lost} more cannot be taken back, since hosts no longer have what they were then.`)
    })
}

/** Which argument is the time depends on a flag, so commander cannot check it. */
function checkTime(text: string, command: Command): void {
  try {
    parsePastTimeMs(text)
  } catch (error) {
    if (!(error instanceof InvalidArgumentError)) throw error
    command.error(`error: ${JSON.stringify(text)} is not a time. ${error.message}`)
  }
}
