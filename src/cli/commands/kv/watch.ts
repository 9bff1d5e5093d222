import { isUtf8 } from 'node:buffer'
import type { Command } from 'commander'
import { counted } from '../../../words.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { spaceOption, type ReadFlags } from '../../options.ts'
import { jsonText, shownName } from '../../output.ts'
import { eachState, valueOf, warnIfConcurrent } from './states.ts'

export function watchCommand(parent: Command, context: Context): void {
  parent
    .command('watch')
    .summary("print a key's value, and again at each change")
    .description(
      "Prints a line for a key's present state and one for each change, until Ctrl-C. " +
        'It may skip states, as it does for a slow reader, and always comes to the newest. One that cannot be proven current is marked "(stale)".',
    )
    .argument('<key>', 'the key to watch', parseNonEmpty)
    .addOption(spaceOption())
    .action(async (key: string, { space }: ReadFlags) => {
      const onItem = eachState(async (state) => {
        if (context.json) return context.result(state, [])
        warnIfConcurrent(state)
        await context.result(state, [(state.stale === true ? '(stale) ' : '') + lineFor(valueOf(state))])
      })
      await context.call('recordWatch', { params: { key, space }, onItem })
    })
}

/** Brackets mark what is not a value, so a value that begins with one is quoted. */
function lineFor(value: Buffer | undefined): string {
  if (value === undefined) return '(absent)'
  if (!isUtf8(value)) return `(${counted(value.length, 'byte')}, not text)`
  const text = value.toString()
  return text === '' || text.startsWith('(') ? jsonText(text) : shownName(text)
}
