import type { Command } from 'commander'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { readToken } from '../../input.ts'
import { minCopiesOption } from '../../options.ts'
import { withSecretSaved } from '../../save-secret.ts'
import { spaceLines } from '../../space-lines.ts'

export function openCommand(parent: Command, context: Context): void {
  parent
    .command('open')
    .summary("add someone's space to yours, by its token")
    .description(
      'Adds the space of a token to your list, under a name of your choice. With your first space, it gives you your recovery secret, as "create" does.',
    )
    .argument('<token>', 'from "ringstore space share", or - to be asked for it or to pipe it in')
    .argument('<name>', 'what --space will call it', parseNonEmpty)
    .addOption(minCopiesOption())
    .action(async (given: string, name: string, flags: { minCopies?: number }, command: Command) => {
      const token = await readToken(given, command, context.signal)
      // A bad token is refused before the user is made to save a secret.
      await context.call('spaceOpen', { params: { token } })
      const space = await withSecretSaved(context, async () =>
        context.call('spaceOpen', { params: { token, name, ...flags } }),
      )
      await context.result(space, spaceLines([space]))
    })
}
