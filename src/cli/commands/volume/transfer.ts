import type { Command } from 'commander'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { Comparison, type SyncFlags } from '../../sync/comparison.ts'
import { pull } from '../../sync/pull.ts'
import { push } from '../../sync/push.ts'

export function pushCommand(parent: Command, context: Context): void {
  parent
    .command('push')
    .summary("send a folder's changes to a volume")
    .description(
      'Sends what has changed in a folder. It never replaces a version that this folder has not seen: yours is then ' +
        'stored beside it as a conflict copy. If it is interrupted, run it again.',
    )
    .argument('<dir>', 'the folder', parseNonEmpty)
    .argument('<name>', 'the volume, or a write token', parseNonEmpty)
    .option('--delete', 'also delete from the volume what has been deleted here')
    .option('-n, --dry-run', 'list what would change, and change nothing')
    .action((folder: string, volume: string, flags: SyncFlags) =>
      Comparison.run(context, { ...flags, verb: 'push', folder, volume }, (comparison) => push(comparison, flags)),
    )
}

export function pullCommand(parent: Command, context: Context): void {
  parent
    .command('pull')
    .summary("bring a volume's changes into a folder")
    .description(
      'Fetches what is new or has changed in a volume, and what the folder lacks. A file that has changed here is left ' +
        'as it is. If it is interrupted, run it again.',
    )
    .argument('<name>', 'the volume, or a token', parseNonEmpty)
    .argument('<dir>', 'the folder, which is made if it is missing', parseNonEmpty)
    .option('--delete', 'also delete here what has been deleted from the volume')
    .option('--force', 'give up local changes: replace edited files, and with --delete remove new ones')
    .option('-n, --dry-run', 'list what would change, and change nothing')
    .action((volume: string, folder: string, flags: SyncFlags) =>
      Comparison.run(context, { ...flags, verb: 'pull', folder, volume }, (comparison) => pull(comparison, flags)),
    )
}
