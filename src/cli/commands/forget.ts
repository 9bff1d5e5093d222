import type { Command } from 'commander'
import { parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { note, shownName } from '../output.ts'
import { askHealth } from './status.ts'

export function forgetCommand(program: Command, context: Context): void {
  program
    .command('forget')
    .summary('give up on a host that is gone')
    .description(
      'Gives up on a host that is gone for good, so that its copies are made again at once and it no longer counts ' +
        'towards a majority. Any write that only it had goes with it. Prints the peer ids that it forgot. ' +
        'It does not keep a host out: for a stolen one, use "expel".',
    )
    .argument('[peer]', 'the name or peer id of the host, as "status" shows it', parseNonEmpty)
    .option('--lost', 'forget every host that this node misses, or knows to be lost')
    .action(async (peer: string | undefined, { lost = false }: { lost?: boolean }, command: Command) => {
      if (lost === (peer !== undefined))
        command.error("error: Give either a peer id or --lost. A host's name will do for its peer id.")
      const result = await context.call('forget', { params: { peer: peer?.trim() ?? 'lost' } })
      if (result.forgotten.length === 0) note('There was no lost host to forget.')
      await context.result(result, result.forgotten.map(shownName))
      if (result.forgotten.length > 0)
        note('A forgotten host can come back. If it was stolen, shut it out with "ringstore expel".')
      const health = result.forgotten.length === 0 ? undefined : await askHealth(context)
      if (health?.state === 'lost') context.notice(health.summary)
    })
}
