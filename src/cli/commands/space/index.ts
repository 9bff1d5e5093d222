import type { Command } from 'commander'
import type { Context } from '../../context.ts'
import { shareCommand, sharesCommand, unshareCommand } from '../shares.ts'
import { createCommand } from './create.ts'
import { lsCommand } from './ls.ts'
import { openCommand } from './open.ts'
import { rmCommand, undeleteCommand } from './remove.ts'
import { rollbackCommand } from './rollback.ts'

const COMMANDS = [
  createCommand,
  lsCommand,
  shareCommand,
  sharesCommand,
  unshareCommand,
  openCommand,
  rollbackCommand,
  rmCommand,
  undeleteCommand,
]

export function spaceCommand(program: Command, context: Context): void {
  const space = program
    .command('space')
    .summary('create, list, share and open spaces of your own')
    .description(
      'A space has keys of its own, and only those who have them can change it. Other commands take it as --space.',
    )
  for (const register of COMMANDS) register(space, context)
}
