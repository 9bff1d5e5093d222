import type { Command } from 'commander'
import { counted } from '../../words.ts'
import type { Context } from '../context.ts'
import { shownSize } from '../output.ts'

export function gcCommand(program: Command, context: Context): void {
  program
    .command('gc')
    .summary("empty this node's trash")
    .description(
      "Frees this node's copies of all that has been removed or has expired, in every space, without waiting for the " +
        'trash period. Other hosts keep theirs until their own ends. What "volume undelete" and "space rollback" need goes too.',
    )
    .action(async () => {
      const result = await context.call('gc')
      await context.result(result, [`${counted(result.blocks, 'block')}, ${shownSize(result.freedBytes)} freed`])
    })
}
