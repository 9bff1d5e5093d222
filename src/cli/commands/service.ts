import { Option, type Command } from 'commander'
import type { Context } from '../context.ts'
import { EXIT } from '../exit-status.ts'
import { note, print, shownName } from '../output.ts'
import { installService, renderService, uninstallService, type Installed } from '../service/install.ts'
import { thisMachine, type Scope } from '../service/machine.ts'
import { optionNamed } from '../start/options.ts'

interface Flags {
  user?: boolean
  system?: boolean
  asRoot?: boolean
  print?: boolean
}

export function serviceCommand(program: Command, context: Context): void {
  const service = program.command('service').summary('run the node at boot or login')
  const withScopes = (command: Command, user: string, system: string): Command =>
    command.addOption(new Option('--user', user).conflicts('system')).option('--system', system)

  withScopes(
    service.command('install'),
    'as your own service (the default, except for root)',
    "as the machine's service, run as the data folder's owner (the default for root)",
  )
    .summary('have systemd or launchd run the node')
    .description(
      'Has systemd, or launchd on macOS, run the node of this data folder from now on, with the flags that "start" ' +
        'has remembered. Run "start" by hand once first, to found or join a ring.',
    )
    .option('--as-root', 'allow a data folder that belongs to root')
    .option('--print', "print the service's file, and install nothing")
    .action(async (flags: Flags) => {
      const machine = thisMachine(context.signal)
      const options = { scope: scopeOf(flags) ?? (machine.uid === 0 ? 'system' : 'user'), asRoot: flags.asRoot }
      if (flags.print === true) {
        const rendered = await renderService(machine, context.dataDir, options)
        note(`This would be ${rendered.file}`)
        await (context.json ? context.result(rendered, []) : print(rendered.text))
      } else await report(context, await installService(machine, context.dataDir, options))
      warnOfVariables()
    })

  withScopes(service.command('uninstall'), 'look only among your own services', "look only among the machine's")
    .summary('stop the service, and remove it')
    .description("Stops and removes this data folder's service. The folder stays, and the node stays in its ring.")
    .action(async (flags: Flags) => {
      const removed = await uninstallService(thisMachine(context.signal), context.dataDir, scopeOf(flags))
      if (removed === undefined) note(`${context.dataDir} has no service. For another folder's, name it with --data.`)
      const lines = removed === undefined ? [] : [`removed ${removed.name}: ${shownName(removed.file)}`]
      await context.result({ removed: removed !== undefined, ...removed }, lines)
    })
}

function scopeOf({ user, system }: Flags): Scope | undefined {
  return user === true ? 'user' : system === true ? 'system' : undefined
}

async function report(context: Context, { logCommand, warnings, ...installed }: Installed): Promise<void> {
  const { name, file, state, pid } = installed
  await context.result(installed, [`installed ${name}: ${shownName(file)}`])
  if (state === 'running') note(`The node is running, as process ${pid}. For its log: ${logCommand}`)
  else if (state === 'waiting')
    note(
      `A node is already running on this folder, as process ${pid}. Stop it, and the service takes over within 10 s.`,
    )
  else {
    note(`error: The service is installed, but its node has not answered. To see why: ${logCommand}`)
    process.exitCode = EXIT.failed
  }
  for (const warning of warnings) note(`warning: ${warning}`)
}

/** "start" remembers flags, but not variables, and a service does not get this shell's. */
function warnOfVariables(): void {
  for (const [variable, text = ''] of Object.entries(process.env)) {
    if (text.trim() !== '' && optionNamed(/^RINGSTORE_(.*)/.exec(variable)?.[1] ?? '') !== undefined)
      note(`warning: The service does not get ${variable}. Give it to "start" once as a flag, or in a config file.`)
  }
}
