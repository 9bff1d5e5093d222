import type { Command } from 'commander'
import type { Context } from '../../context.ts'
import { addCommand, confirmCommand, restoreCommand, rmCommand } from './manage.ts'
import { onceCommand } from './once.ts'
import { lsCommand, waitCommand } from './status.ts'

const COMMANDS = [addCommand, lsCommand, waitCommand, confirmCommand, restoreCommand, rmCommand, onceCommand]

export function syncCommand(program: Command, context: Context): void {
  const sync = program
    .command('sync')
    .summary('keep a folder in step on several machines')
    .description(
      'The node watches a folder and a volume, and carries edits, renames and deletions both ways. The machines need ' +
        'not be on at the same time. Names in a .ringstoreignore file are left alone.',
    )
  for (const register of COMMANDS) register(sync, context)
}
