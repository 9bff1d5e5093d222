import type { Command } from 'commander'
import type { Leniency } from '../../gateways/gateways.ts'
import { parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { allowStaleOption, minCopiesOption } from '../options.ts'

export function mountCommand(program: Command, context: Context): void {
  program
    .command('mount')
    .summary('use a volume as a folder')
    .description(
      'Mounts a volume with FUSE, and prints a line that begins "mounted". It keeps running. A file reaches the ring ' +
        'just after it is closed. Ctrl-C waits for those that have not, and then unmounts.',
    )
    .argument('<name>', 'one of your volumes', parseNonEmpty)
    .argument('<dir>', 'an empty folder, which is made if need be', parseNonEmpty)
    .addOption(minCopiesOption())
    .addOption(allowStaleOption())
    .action(async (volume: string, dir: string, { minCopies, allowStale }: Leniency) =>
      (await import('../../mount/mount.ts')).mount(context, { volume, minCopies, allowStale }, dir),
    )
}
