import type { Command } from 'commander'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { minCopiesOption } from '../../options.ts'
import { withSecretSaved } from '../../save-secret.ts'
import { spaceLines } from '../../space-lines.ts'

export function createCommand(parent: Command, context: Context): void {
  parent
    .command('create')
    .summary('make a space, private unless --public')
    .description(
      'Makes a space, or does nothing if you have it already. With your first, it gives you your recovery secret: ' +
        'on a terminal it waits until you have saved that, and a script gets it from "ringstore secret".',
    )
    .argument('<name>', 'what --space will call it; case does not matter', parseNonEmpty)
    .option('--public', 'do not encrypt it, so that hosts can read it; this cannot be changed')
    .addOption(minCopiesOption())
    .action(async (name: string, flags: { public?: boolean; minCopies?: number }) => {
      const space = await withSecretSaved(context, async () =>
        context.call('spaceCreate', { params: { name, ...flags } }),
      )
      await context.result(space, spaceLines([space]))
    })
}
