import type { Command } from 'commander'
import { NotFoundError, UnavailableError } from '../../../errors.ts'
import { quote } from '../../../files/path.ts'
import { DamageMark } from '../../../sync/index.ts'
import { VERSION_MARK } from '../../../volumes/path.ts'
import { counted } from '../../../words.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { allowStaleOption } from '../../options.ts'
import { shownName } from '../../output.ts'
import { withProgress } from '../../progress.ts'
import { warnIfStale } from '../../stale.ts'
import { checkVolume } from './node-volume.ts'
import { machineParts } from './sync-parts.ts'

export function checkCommand(parent: Command, context: Context): void {
  parent
    .command('check')
    .summary('verify every block that a volume needs')
    .description(
      "Asks the holders of every block of a volume's files to verify their copies, and lists the files that are not " +
        'whole. If any is lost, the exit status is 3, or 4 if hosts that did not answer could have it.',
    )
    .argument('<name>', 'the volume, or a token', parseNonEmpty)
    .addOption(allowStaleOption())
    .action(async (volume: string, { allowStale }: { allowStale?: boolean }) => {
      const params = { volume, allowStale }
      const { id } = await context.call('volumeOpen', { params })
      const { files, missing, unavailable, minCopies, lostRanges, stale } = await withProgress(
        { label: 'Checking', describe: () => 'the volume' },
        () => checkVolume(context, params),
      )
      warnIfStale(stale)
      const lost = missing.length > 0 || lostRanges.length > 0
      const copies =
        lost || unavailable.length > 0 ? '' : `, at least ${counted(minCopies, 'copy', 'copies')} of each block`
      const notable = {
        ...(lostRanges.length > 0 && { lostRanges }),
        ...(unavailable.length > 0 && { unavailable }),
        ...(stale && { stale }),
      }
      await context.result({ files, missing, minCopies, ...notable }, [
        ...missing.map((path) => `missing      ${shownName(path)}`),
        ...lostRanges.map(
          ({ from, to }) => `missing      all from ${from === '' ? 'the start' : quote(from)} to ${quote(to)}`,
        ),
        ...unavailable.map((path) => `unavailable  ${shownName(path)}`),
        `${counted(files, 'file')}, ${missing.length} missing${copies}`,
      ])

      if (lost) {
        await new DamageMark(machineParts(context), id).renew()
        const what = [
          missing.length > 0 ? `the content of ${counted(missing.length, 'file')}` : [],
          lostRanges.length > 0 ? 'part of its list of files' : [],
        ]
        const advice = missing.some((name) => VERSION_MARK.test(name))
          ? 'Push the original of a file again, and delete an old version by its id.'
          : 'To mend it, push the original again.'
        throw new NotFoundError(`The volume has lost ${what.flat().join(', and ')}. ${advice}`)
      }
      if (unavailable.length > 0) {
        throw new UnavailableError(
          `${counted(unavailable.length, 'file')} could be on hosts that did not answer. "ringstore status" lists those.`,
        )
      }
    })
}
