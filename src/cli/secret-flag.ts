// `--secret` takes no value, so that the recovery secret stays out of the shell's history and the list of processes.

import type { Command } from 'commander'
import type { Context } from './context.ts'
import { readPasted } from './input.ts'

export function addSecretFlag(command: Command, purpose: string): Command {
  return command
    .option('--secret', `ask for your recovery secret, or read it from standard input, ${purpose}`)
    .hook('preAction', refuseExcess)
    .allowExcessArguments()
}

export async function secretIfWanted(context: Context, wanted: boolean | undefined): Promise<string | undefined> {
  if (wanted !== true) return undefined
  // Nobody should fetch their secret only to learn that there is no node.
  ;(await context.connect()).close()
  return readPasted('recovery secret', context.signal)
}

/** Commander's own refusal would not say what is wrong with `--secret SECRET`. */
function refuseExcess(command: Command): void {
  const excess = command.args.slice(command.registeredArguments.length)
  const wanted = command.opts<{ secret?: boolean }>().secret === true
  if (excess.length === 0 || (wanted && excess.join() === '-')) return
  command.error(
    wanted
      ? 'error: --secret takes no value. It asks for the secret, or reads it from standard input.'
      : `error: too many arguments for '${command.name()}'. Put quotes round a name or a time that has spaces.`,
  )
}
