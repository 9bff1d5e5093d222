import type { Command } from 'commander'
import { SECOND_MS } from '../../limits.ts'
import { FLUSH_MS } from '../../mount/limits.ts'
import type { MountParts } from '../../mount/mount.ts'
import type { Leniency } from '../../web/open-volumes.ts'
import { parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { EXIT } from '../exit-status.ts'
import { allowStaleOption, minCopiesOption } from '../options.ts'
import { note, shownName } from '../output.ts'

/** npm and npx pass each Ctrl-C on twice, so one that comes sooner than this is not a second. */
const ECHO_MS = SECOND_MS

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
    .action(async (volume: string, dir: string, { minCopies, allowStale }: Leniency) => {
      const { mount } = await import('../../mount/mount.ts')
      await mount(terminalParts(context), { volume, minCopies, allowStale }, dir)
    })
}

function terminalParts(context: Context): MountParts {
  return {
    dataDir: context.dataDir,
    signal: context.signal,
    onNote: (message) => context.notice(message),
    onFailure(message) {
      context.notice(`error: ${message}`)
      process.exitCode = EXIT.failed
    },
    onMounted(mounted) {
      // From here on there may be files to send before the command can end.
      context.stopDeadlineMs += FLUSH_MS
      return context.result(mounted, [`mounted ${shownName(mounted.volume)} on ${shownName(mounted.path)}`])
    },
    onWaiting(files) {
      const interrupted = nextInterrupt()
      note(`Waiting for ${files} to be closed and stored. Ctrl-C again stops at once.`)
      return interrupted
    },
  }
}

function nextInterrupt(): AbortSignal {
  const interrupted = new AbortController()
  const startedAt = performance.now()
  function onSignal(): void {
    if (performance.now() - startedAt >= ECHO_MS) interrupted.abort()
  }
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal)
  return interrupted.signal
}
