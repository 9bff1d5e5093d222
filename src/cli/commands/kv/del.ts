import type { Command } from 'commander'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { warnIfDegraded } from '../../degraded.ts'
import { contextOption, minCopiesOption, spaceOption, type WriteFlags } from '../../options.ts'

export function delCommand(parent: Command, context: Context): void {
  parent
    .command('del')
    .aliases(['delete', 'rm'])
    .summary('delete a key')
    .description('Deletes a key, and succeeds even if it is absent. A write that it did not see stays.')
    .argument('<key>', 'the key to delete', parseNonEmpty)
    .addOption(contextOption())
    .addOption(spaceOption())
    .addOption(minCopiesOption())
    .action(async (key: string, flags: WriteFlags & { context?: string }) => {
      const receipt = await context.call('recordDelete', { params: { key, ...flags } })
      await warnIfDegraded(context, receipt)
      await context.result(receipt, [])
    })
}
