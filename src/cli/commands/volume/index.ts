import type { Command } from 'commander'
import type { Context } from '../../context.ts'
import { shareCommand, sharesCommand, unshareCommand } from '../shares.ts'
import { checkCommand } from './check.ts'
import { logCommand, pruneCommand, restoreCommand } from './history.ts'
import { lsCommand } from './ls.ts'
import { createCommand, openCommand, rmCommand } from './manage.ts'
import { pullCommand, pushCommand } from './transfer.ts'
import { undeleteCommand } from './undelete.ts'

const COMMANDS = [
  createCommand,
  lsCommand,
  pushCommand,
  pullCommand,
  shareCommand,
  sharesCommand,
  unshareCommand,
  openCommand,
  logCommand,
  restoreCommand,
  checkCommand,
  pruneCommand,
  rmCommand,
  undeleteCommand,
]

export function volumeCommand(program: Command, context: Context): void {
  const volume = program
    .command('volume')
    .summary('keep folders that change, and share them')
    .description("A volume is a tree of files that several devices can change without losing each other's changes.")
  for (const register of COMMANDS) register(volume, context)
}
