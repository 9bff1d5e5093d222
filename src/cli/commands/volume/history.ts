import type { Command } from 'commander'
import type { NamedSnapshot } from '../../../control/routes/volumes.ts'
import { quote } from '../../../files/path.ts'
import { counted } from '../../../words.ts'
import { parseDurationMs, parseNonEmpty, unquoted } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { ListPrinter } from '../../list-printer.ts'
import { allowStaleOption, minCopiesOption, minCopiesWithProofOption } from '../../options.ts'
import { shownDuration, shownName, shownTime } from '../../output.ts'
import { warnIfStale } from '../../stale.ts'
import { confirm } from './confirm.ts'
import { paramsToWrite, warnIfWrittenUnproven } from './node-volume.ts'

export function logCommand(parent: Command, context: Context): void {
  parent
    .command('log')
    .summary('list the snapshots that are kept, newest first')
    .argument('<name>', 'the volume, or a token', parseNonEmpty)
    .addOption(allowStaleOption())
    .action(async (volume: string, flags: { allowStale?: boolean }) => {
      const listing = new ListPrinter(context, snapshotLine)
      const { stale } = await context.call('volumeLog', {
        params: { volume, ...flags },
        onItem: (snapshot) => listing.add(snapshot),
      })
      await listing.end()
      warnIfStale(stale)
    })
}

/** The key is shown beside a name too, since a device chooses its own name, and `expel` takes these digits. */
function snapshotLine({ id, atMs, entries, author, deviceName }: NamedSnapshot): string {
  const by = author === undefined ? '-' : author.device.slice(0, 8) + (deviceName ? ` (${shownName(deviceName)})` : '')
  return [id, shownTime(atMs), counted(entries, 'entry', 'entries'), by].join('  ')
}

export function restoreCommand(parent: Command, context: Context): void {
  parent
    .command('restore')
    .summary('make a volume as it was in a snapshot')
    .description('Makes the volume as it was in a snapshot. The later snapshots stay, so this can be undone.')
    .argument('<name>', 'the volume, or a write token', parseNonEmpty)
    .argument('<snapshot>', 'an id from "ringstore volume log"', parseNonEmpty)
    .addOption(minCopiesOption())
    .action(async (volume: string, snapshot: string, flags: { minCopies?: number }) => {
      const params = { ...paramsToWrite(volume, flags.minCopies), snapshot: unquoted(snapshot) }
      const result = await context.call('volumeRestore', { params })
      warnIfWrittenUnproven(result.stale)
      await context.result(result, [
        `Changed ${counted(result.changed, 'entry', 'entries')}. "volume pull --delete" brings a folder into line.`,
      ])
    })
}

export function pruneCommand(parent: Command, context: Context): void {
  parent
    .command('prune')
    .summary("free a volume's history now")
    .description(
      "Moves a volume's earlier snapshots to the trash, with no grace period. The files that it has now stay. " +
        'A host that is full frees its trash at once, and so does "ringstore gc". Until then, "ringstore volume undelete" undoes this.',
    )
    .argument('<name>', 'the volume', parseNonEmpty)
    .option(
      '--keep <duration>',
      'keep the snapshots of this last stretch of time, such as 2d (default: none)',
      parseKeepMs,
    )
    .option('-y, --yes', 'do not ask')
    .addOption(minCopiesWithProofOption())
    .action(
      async (volume: string, { keep = 0, yes, minCopies }: { keep?: number; yes?: boolean; minCopies?: number }) => {
        // A wrong name is refused before the question.
        const { name } = await context.call('volumeOpen', { params: { volume } })
        const which = keep === 0 ? 'all earlier snapshots' : `all but the last ${shownDuration(keep)} of the history`
        if (yes !== true)
          await confirm(context, `This deletes ${which} of ${name ? quote(name) : 'the volume'}, for everyone.`)
        const result = await context.call('volumePrune', { params: { volume, keepMs: keep, minCopies } })
        await context.result(result, [
          `Moved ${counted(result.snapshots, 'snapshot')} to the trash. A full host frees that at once, and so does "ringstore gc". Until then, "ringstore volume undelete" undoes this.`,
        ])
      },
    )
}

function parseKeepMs(text: string): number {
  return /^0+[a-z]*$/.test(text.trim()) ? 0 : parseDurationMs(text)
}
