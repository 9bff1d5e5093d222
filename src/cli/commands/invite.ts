import { Option, type Command } from 'commander'
import { parseDurationMs } from '../arguments.ts'
import type { Context } from '../context.ts'

export function inviteCommand(program: Command, context: Context): void {
  program
    .command('invite')
    .summary('print an invite to this ring')
    .description(
      'Prints an invite. Keep it as you would a password: anyone who has it can use it until it expires, ' +
        'and a member cannot be expelled.',
    )
    .addOption(
      new Option('--role <role>', 'a member stores data and can invite; a writer only reads and writes')
        .choices(['member', 'writer'])
        .default('member'),
    )
    .option(
      '--expires <duration>',
      'how long it works, such as 2h or 7d (default: 24h for a member, no end for a writer)',
      parseDurationMs,
    )
    .action(async ({ role, expires }: { role: string; expires?: number }) => {
      const result = await context.call('invite', { params: { role, expiresInMs: expires } })
      await context.result(result, [result.invite])
    })
}
