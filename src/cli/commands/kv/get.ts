import { isUtf8 } from 'node:buffer'
import type { Command } from 'commander'
import { InvalidInputError, NotFoundError, UnavailableError } from '../../../errors.ts'
import { quote } from '../../../files/path.ts'
import { counted } from '../../../words.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { allowStaleOption, spaceOption, type ReadFlags } from '../../options.ts'
import { print, shownText } from '../../output.ts'
import { STALE_REASON, warnIfStale } from '../../stale.ts'
import { eachState, valueOf, warnIfConcurrent } from './states.ts'

export function getCommand(parent: Command, context: Context): void {
  parent
    .command('get')
    .summary("print a key's value")
    .description(
      "Prints a key's value: its exact bytes, unless the output is a terminal. --json gives every concurrent version " +
        'and the context. If the key is absent, deleted or expired, the exit status is 3. If the value cannot be proven current it is 4, and only --json shows the value, with "stale".',
    )
    .argument('<key>', 'the key to read', parseNonEmpty)
    .addOption(spaceOption())
    .addOption(allowStaleOption())
    .action(async (key: string, { space, allowStale }: ReadFlags & { allowStale?: boolean }) => {
      const onItem = eachState(async (state) => {
        const value = valueOf(state)
        if (value === undefined) throw new NotFoundError(`The key ${quote(key)} has no value in this space.`)
        warnIfConcurrent(state)
        // Bare bytes cannot say that they may be stale, and a pipe drops the exit status.
        const refused = state.stale === true && allowStale !== true
        if (context.json) await context.result(state, [])
        else if (!refused) await print(process.stdout.isTTY ? forTerminal(value) : value)
        if (refused) throw new UnavailableError(`The value of ${quote(key)} may be stale. ${STALE_REASON}`)
        warnIfStale(state.stale)
      })
      await context.call('recordGet', { params: { key, space }, onItem })
    })
}

function forTerminal(value: Buffer): string {
  if (!isUtf8(value)) {
    throw new InvalidInputError(
      `The value, of ${counted(value.length, 'byte')}, is not text. Send it to a file or pipe, or use --json.`,
    )
  }
  return shownText(value.toString().replaceAll('\r\n', '\n')).replace(/\n?$/, '\n')
}
