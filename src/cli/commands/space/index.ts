import type { Command } from 'commander'
import type { Context } from '../../context.ts'
import { createCommand } from './create.ts'
import { lsCommand } from './ls.ts'
import { openCommand } from './open.ts'
import { rollbackCommand } from './rollback.ts'
import { shareCommand } from './share.ts'

export function spaceCommand(program: Command, context: Context): void {
  const space = program
    .command('space')
    .summary('create, list, share and open spaces of your own')
    .description(
      'A space has keys of its own, and only those who have them can change it. Other commands take it as --space.',
    )
  for (const register of [createCommand, lsCommand, shareCommand, openCommand, rollbackCommand])
    register(space, context)
}
