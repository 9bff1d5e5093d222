import type { Command } from 'commander'
import { parseDurationMs, parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { warnIfDegraded } from '../../degraded.ts'
import { withInput } from '../../input.ts'
import { contextOption, minCopiesOption, spaceOption, type WriteFlags } from '../../options.ts'

export function putCommand(parent: Command, context: Context): void {
  parent
    .command('put')
    .alias('set')
    .summary("set a key's value")
    .description(
      "Sets a key's value, of up to 1 MiB. It prints nothing, or with --json the context for the next write.",
    )
    .argument('<key>', 'any text', parseNonEmpty)
    .argument('<value>', 'text, or - for the bytes of standard input')
    .addOption(contextOption())
    .option('--ttl <duration>', 'delete it after this long, such as 90s or 7d', parseDurationMs)
    .addOption(spaceOption())
    .addOption(minCopiesOption())
    .action(async (key: string, value: string, { ttl, ...flags }: WriteFlags & { context?: string; ttl?: number }) => {
      const put = async (body: AsyncIterable<Uint8Array> | Uint8Array[]) =>
        context.call('recordPut', { params: { key, ...flags, ttlMs: ttl }, body })
      const receipt = await (value === '-' ? withInput(put) : put([Buffer.from(value)]))
      await warnIfDegraded(context, receipt)
      await context.result(receipt, [])
    })
}
