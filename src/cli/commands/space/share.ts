import type { Command } from 'commander'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'

export function shareCommand(parent: Command, context: Context): void {
  parent
    .command('share')
    .summary('print a token for a space')
    .description(
      'Prints a token with which another node of the ring can read the space. Keep it as you would a password: it cannot be revoked.',
    )
    .argument('<name>', 'the space', parseNonEmpty)
    .option('--write', 'let its holder change and remove anything in the space too')
    .action(async (space: string, flags: { write?: boolean }) => {
      const result = await context.call('spaceShare', { params: { space, ...flags } })
      await context.result(result, [result.token])
    })
}
