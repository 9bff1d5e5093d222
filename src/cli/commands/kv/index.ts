import type { Command } from 'commander'
import type { Context } from '../../context.ts'
import { delCommand } from './del.ts'
import { getCommand } from './get.ts'
import { lsCommand } from './ls.ts'
import { putCommand } from './put.ts'
import { watchCommand } from './watch.ts'

export function kvCommand(program: Command, context: Context): void {
  const kv = program
    .command('kv')
    .summary('put, get, delete, watch and list records')
    .description(
      'Records are keys whose values change. Writes that did not see each other are all kept, until one that saw them ' +
        'replaces them. Put -- before a key or value that begins with a dash.',
    )
  for (const register of [putCommand, getCommand, delCommand, watchCommand, lsCommand]) register(kv, context)
}
