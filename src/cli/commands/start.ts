import { InvalidArgumentError, type Command } from 'commander'
import type { Context } from '../context.ts'
import { keepHeapSmall } from '../heap.ts'
import { flagOf, OPTIONS, optionNamed, type OptionName, HELP_GROUPS, type StartOption } from '../start/options.ts'
import type { GivenFlags } from '../start/plan.ts'

export function startCommand(program: Command, context: Context): void {
  const start = program
    .command('start')
    .summary('run a node: found, join or resume a ring')
    .description(
      'Runs a node in the foreground, and prints a line that begins "ready" once it serves. On a new data folder it ' +
        'founds a ring, or joins one with --join. Flags are remembered and new ones override them, so a restart ' +
        'needs none. Each can also come from a config file, or from the environment, as RINGSTORE_REPAIR_DELAY ' +
        'does. Ctrl-C stops it.',
    )
  for (const [group, heading] of Object.entries(HELP_GROUPS)) {
    start.optionsGroup(heading)
    for (const [name, option] of OPTIONS) if (option.group === group) addFlag(start, name, option)
  }
  start.optionsGroup(HELP_GROUPS.basics)
  start.option('--unset <flag>', 'forget a remembered flag; can be repeated', collectName)

  function useFolder(path: string): void {
    if (program.getOptionValue('data') === undefined && !process.env.RINGSTORE_DATA)
      program.setOptionValue('data', path)
  }

  start.action(async (given: GivenFlags) => {
    // First, or loading would grow the heap.
    keepHeapSmall()
    // libp2p takes longer to load than the other commands take to run, so only this one loads it.
    const { planStart } = await import('../start/plan.ts')
    const plan = await planStart(context, given, useFolder).catch((error: unknown) => {
      if (error instanceof InvalidArgumentError) start.error(`error: ${error.message}`)
      throw error
    })
    const { runNode } = await import('../start/run-node.ts')
    await runNode(context, plan)
  })
}

function addFlag(start: Command, name: OptionName, { value, help, many, once }: StartOption): void {
  const flag = flagOf(name)
  if (value === undefined && once) start.option(`--${flag}`, help)
  else if (value === undefined) start.option(`--${flag}`, help).option(`--no-${flag}`, 'stop doing that')
  else if (many) start.option(`--${flag} <${value}>`, `${help}; can be repeated`, collect)
  else start.option(`--${flag} <${value}>`, help)
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}

function collectName(flag: string, earlier: OptionName[] = []): OptionName[] {
  const name = optionNamed(flag)
  if (name === undefined) throw new InvalidArgumentError('Give a flag of "start", such as announce.')
  return [...earlier, name]
}
