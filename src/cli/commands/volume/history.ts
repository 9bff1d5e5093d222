import type { Command } from 'commander'
import type { VolumeSnapshot } from '../../../index.ts'
import { parseNonEmpty, unquoted } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { Listing } from '../../listing.ts'
import { counted, shownTime } from '../../output.ts'

export function logCommand(parent: Command, context: Context): void {
  parent
    .command('log')
    .summary('list the snapshots that are kept, newest first')
    .argument('<name>', 'the volume, or a token', parseNonEmpty)
    .action(async (volume: string) => {
      const listing = new Listing<VolumeSnapshot>(
        context,
        ({ id, atMs, entries }) => `${id}  ${shownTime(atMs)}  ${counted(entries, 'entry', 'entries')}`,
      )
      await context.call('volumeLog', { params: { volume }, onItem: (snapshot) => listing.add(snapshot) })
      await listing.end()
    })
}

export function restoreCommand(parent: Command, context: Context): void {
  parent
    .command('restore')
    .summary('make a volume as it was in a snapshot')
    .description('Makes the volume as it was in a snapshot. The later snapshots stay, so this can be undone.')
    .argument('<name>', 'the volume, or a write token', parseNonEmpty)
    .argument('<snapshot>', 'an id from "ringstore volume log"', parseNonEmpty)
    .action(async (volume: string, snapshot: string) => {
      const result = await context.call('volumeRestore', { params: { volume, snapshot: unquoted(snapshot) } })
      await context.result(result, [
        `Changed ${counted(result.changed, 'entry', 'entries')}. "volume pull --delete" brings a folder into line.`,
      ])
    })
}
