import type { Command } from 'commander'
import { parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'

export function mountCommand(program: Command, context: Context): void {
  program
    .command('mount')
    .summary('use a volume as a folder')
    .description(
      'Mounts a volume with rclone, and prints a line that begins "mounted". It keeps running. A file reaches the ring ' +
        'a second or so after it is closed. Ctrl-C waits for those that have not, and then unmounts.',
    )
    .argument('<name>', 'one of your volumes', parseNonEmpty)
    .argument('<dir>', 'an empty folder, which is made if need be', parseNonEmpty)
    .action(async (name: string, dir: string) => (await import('../mount/mount.ts')).mount(context, name, dir))
}
