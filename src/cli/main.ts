import { readFileSync } from 'node:fs'
import { constants } from 'node:os'
import { resolve } from 'node:path'
import { Command, CommanderError } from 'commander'
import envPaths from 'env-paths'
import { hasCode } from '../system-errors.ts'
import { describeWithAdvice } from './advice.ts'
import { parseNonEmpty } from './arguments.ts'
import { addCommand } from './commands/add.ts'
import { adminCommand } from './commands/admin.ts'
import { catCommand } from './commands/cat.ts'
import { checkCommand } from './commands/check.ts'
import { s3Command, webdavCommand } from './commands/credentials.ts'
import { devicesCommand } from './commands/devices.ts'
import { doctorCommand } from './commands/doctor.ts'
import { expelCommand } from './commands/expel/index.ts'
import { exportCommand } from './commands/export.ts'
import { forgetCommand } from './commands/forget.ts'
import { gcCommand } from './commands/gc.ts'
import { getCommand } from './commands/get.ts'
import { importCommand } from './commands/import.ts'
import { inviteCommand } from './commands/invite.ts'
import { kvCommand } from './commands/kv/index.ts'
import { leaveCommand } from './commands/leave.ts'
import { lossesCommand } from './commands/losses.ts'
import { lsCommand } from './commands/ls.ts'
import { membersCommand } from './commands/members.ts'
import { mountCommand } from './commands/mount.ts'
import { purgeCommand } from './commands/purge.ts'
import { recoverCommand } from './commands/recover.ts'
import { renewCommand } from './commands/renew.ts'
import { replicasCommand } from './commands/replicas.ts'
import { restoreCommand } from './commands/restore.ts'
import { rmCommand } from './commands/rm.ts'
import { secretCommand } from './commands/secret.ts'
import { serviceCommand } from './commands/service.ts'
import { simCommand } from './commands/sim.ts'
import { spaceCommand } from './commands/space/index.ts'
import { startCommand } from './commands/start.ts'
import { statusCommand } from './commands/status.ts'
import { syncCommand } from './commands/sync/index.ts'
import { transactionsCommand } from './commands/transactions.ts'
import { uiCommand } from './commands/ui.ts'
import { usageCommand } from './commands/usage.ts'
import { volumeCommand } from './commands/volume/index.ts'
import { Context } from './context.ts'
import { EXIT, exitStatusOf } from './exit-status.ts'
import { note, withoutSecrets } from './output.ts'

/** The commands under their headings in `--help`. What a beginner needs comes first. */
const COMMAND_GROUPS = {
  'Get started:': [startCommand, inviteCommand, statusCommand, uiCommand, serviceCommand],
  'Store and fetch files:': [addCommand, getCommand, catCommand, lsCommand, rmCommand, restoreCommand, renewCommand],
  'Keep folders that change:': [syncCommand, volumeCommand, mountCommand, s3Command, webdavCommand],
  'Keep records, and keep data private:': [kvCommand, spaceCommand, secretCommand, recoverCommand],
  'Look after the ring:': [
    doctorCommand,
    membersCommand,
    checkCommand,
    usageCommand,
    gcCommand,
    replicasCommand,
    purgeCommand,
    transactionsCommand,
    leaveCommand,
    forgetCommand,
    lossesCommand,
  ],
  'Say who has access:': [devicesCommand, expelCommand, adminCommand],
  'Advanced:': [importCommand, exportCommand, simCommand],
}

const HELP_FOOTER = `
"start" runs a node, until Ctrl-C. The other commands talk to the node on the same --data.

Example:
  ringstore start                  on the first machine; it keeps running
  ringstore invite                 there, in another terminal
  ringstore start --join INVITE    on each other machine
  ringstore add photos             on any of them; prints a CID
  ringstore get CID -o copy        on any of them

Exit status: 0 done, 1 failed, 2 wrong usage, 3 not found, 4 unavailable.`

export async function main(args: string[]): Promise<void> {
  // A failed write reaches whoever waits for it. Without a listener it would also crash the process.
  process.stdout.on('error', () => {})
  process.stderr.on('error', () => {})
  const interrupted = watchForInterrupts()
  let running: Command | undefined
  try {
    await createProgram(interrupted)
      .hook('preAction', (_program, command) => void (running = command))
      .parseAsync(args, { from: 'user' })
  } catch (error) {
    process.exitCode = report(error, interrupted, running)
  }
}

function createProgram(interrupted: AbortSignal): Command {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
    version: string
  }
  const usualFolder = process.env.RINGSTORE_DATA || envPaths('ringstore', { suffix: '' }).data
  const program = new Command('ringstore')
    .description('A storage network that repairs itself.')
    .option('--data <dir>', `the node's data folder (default: ${usualFolder}; RINGSTORE_DATA sets it)`, parseNonEmpty)
    .option('--json', 'print the result as JSON')
    .version(version)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text) => withoutSecrets(text).trimEnd().split('\n').forEach(note) })
    .showHelpAfterError('Add --help to see the usage.')
    .addHelpText('after', HELP_FOOTER)
    .exitOverride()

  const context = new Context(interrupted, () => {
    const { data = usualFolder, json = false } = program.opts<{ data?: string; json?: boolean }>()
    return { dataDir: resolve(data), json }
  })
  program.hook('preAction', (_program, command) => void (context.command = command))
  interrupted.addEventListener('abort', () => exitAfter(context.stopDeadlineMs))
  for (const [heading, commands] of Object.entries(COMMAND_GROUPS)) {
    program.commandsGroup(heading)
    for (const register of commands) register(program, context)
  }
  return program.commandsGroup('Help:').helpCommand(true)
}

/** A second signal does not cut the first one's clean-up short, since npm and npx pass each Ctrl-C on twice. */
function watchForInterrupts(): AbortSignal {
  const interrupted = new AbortController()
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      if (interrupted.signal.aborted) return
      interrupted.abort(Object.assign(new Error('Interrupted.'), { exitStatus: 128 + constants.signals[name] }))
    })
  }
  return interrupted.signal
}

function exitAfter(deadlineMs: number): void {
  setTimeout(() => {
    note(`Gave up on stopping cleanly after ${deadlineMs / 1000} s.`)
    process.exit(EXIT.failed)
  }, deadlineMs).unref()
}

function report(error: unknown, interrupted: AbortSignal, command: Command | undefined): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.usage
  if (interrupted.aborted) return (interrupted.reason as { exitStatus: number }).exitStatus
  // The reader of the output has what it wanted, as `head` does.
  if (hasCode(error, 'EPIPE')) return EXIT.done
  note(`error: ${describeWithAdvice(error, command)}`)
  return exitStatusOf(error)
}
