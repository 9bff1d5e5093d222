import type { Command } from 'commander'
import type { Context } from '../context.ts'

export function secretCommand(program: Command, context: Context): void {
  program
    .command('secret')
    .summary('print the recovery secret')
    .description(
      'Prints the recovery secret, and makes one if the node has none. Keep it as you would a password, away from ' +
        'this device: with an invite to the ring, it opens all your spaces.',
    )
    .action(async () => {
      const result = await context.call('secret')
      await context.result(result, [result.secret])
    })
}
