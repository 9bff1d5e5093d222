import type { Command } from 'commander'
import { quote } from '../../../files/path.ts'
import type { Undeleted } from '../../../index.ts'
import { counted } from '../../../words.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { minCopiesWithProofOption } from '../../options.ts'
import { shownDuration, shownTime } from '../../output.ts'

export const UNDELETE_ADVICE = '"ringstore volume undelete" undoes that until the hosts empty their trash.'

export function undeleteCommand(parent: Command, context: Context): void {
  parent
    .command('undelete')
    .summary('bring back a removed volume, or its pruned history')
    .description(
      "Brings back a volume of yours that was removed or wiped, or else its pruned snapshots, within the hosts' trash " +
        'period. Its tokens work again.',
    )
    .argument('<name>', 'the name that the volume has or had', parseNonEmpty)
    .option('--as <name>', 'bring the removed volume back under this name', parseNonEmpty)
    .addOption(minCopiesWithProofOption())
    .action(async (volume: string, flags: { as?: string; minCopies?: number }) => {
      const result = await context.call('volumeUndelete', { params: { volume, ...flags } })
      await context.result(result, linesOf(result))
    })
}

function linesOf({ name, volume, snapshots, lostSnapshots, keepMs }: Undeleted): string[] {
  const history = counted(snapshots, 'snapshot')
  return [
    volume === undefined
      ? `Brought back ${history} of ${quote(name)}. "volume log" lists them, and "volume restore" goes back to one.`
      : `Brought back ${quote(name)} as it was at ${shownTime(volume.atMs)}, with ${counted(volume.entries, 'entry', 'entries')} and ${history}.`,
    ...(lostSnapshots > 0 ? [`Hosts have freed the blocks of ${counted(lostSnapshots, 'other snapshot')}.`] : []),
    `It keeps snapshots for ${shownDuration(keepMs)}.`,
  ]
}
