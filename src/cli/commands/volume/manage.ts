import type { Command } from 'commander'
import { InvalidInputError } from '../../../errors.ts'
import { quote } from '../../../files/path.ts'
import { parseDurationMs, parseNonEmpty, unquoted } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { EXIT, exitStatusOf } from '../../failure.ts'
import { withSecretSaved } from '../../first-space.ts'
import { ask, isInteractive, readToken } from '../../input.ts'
import { spaceLines } from '../../space-lines.ts'

export function createCommand(parent: Command, context: Context): void {
  parent
    .command('create')
    .summary('make a volume, private unless --public')
    .description(
      'Makes a volume. If you have it already, it only sets --keep. With your first, it gives you your recovery secret.',
    )
    .argument('<name>', 'what you will call it; case does not matter', parseNonEmpty)
    .option('--public', 'do not encrypt it, so that hosts can read it; this cannot be changed')
    .option('--keep <duration>', 'how long earlier snapshots are kept (default: 30d)', parseDurationMs)
    .action(async (volume: string, flags: { public?: boolean; keep?: number }) => {
      const params = { volume, public: flags.public, keepMs: flags.keep }
      const info = await withSecretSaved(context, async () => context.call('volumeCreate', { params }))
      await context.result(info, spaceLines([info]))
    })
}

export function shareCommand(parent: Command, context: Context): void {
  parent
    .command('share')
    .summary('print a token for a volume')
    .description(
      'Prints a token with which another node of the ring can read the volume. Keep it as you would a password: it cannot be revoked.',
    )
    .argument('<name>', 'the volume', parseNonEmpty)
    .option('--write', 'let its holder change and remove anything in the volume too')
    .action(async (volume: string, flags: { write?: boolean }) => {
      const result = await context.call('volumeShare', { params: { volume, ...flags } })
      await context.result(result, [result.token])
    })
}

export function openCommand(parent: Command, context: Context): void {
  parent
    .command('open')
    .summary("add someone's volume to yours, by its token")
    .argument('<token>', 'from "ringstore volume share", or - to be asked for it or to pipe it in')
    .argument('<name>', 'what you will call it', parseNonEmpty)
    .action(async (given: string, name: string, _flags: unknown, command: Command) => {
      const volume = await readToken(given, command, context.signal)
      // A bad token is refused before the user is made to save a secret.
      await context.call('volumeOpen', { params: { volume } })
      const info = await withSecretSaved(context, async () => context.call('volumeOpen', { params: { volume, name } }))
      await context.result(info, spaceLines([info]))
    })
}

export function rmCommand(parent: Command, context: Context): void {
  parent
    .command('rm')
    .summary("delete a volume of yours, or take someone else's off your list")
    .description(
      "Deletes a volume that you made, with its snapshots, for everyone who has it. Someone else's is only taken off " +
        'your list. No folder on disk is touched.',
    )
    .argument('<name>', 'the volume', parseNonEmpty)
    .option('-y, --yes', 'do not ask')
    .action(async (volume: string, { yes = false }: { yes?: boolean }) => {
      if (!yes && (await wouldFree(context, volume))) await confirm(context, volume)
      const result = await context.call('volumeRemove', { params: { volume } })
      await context.result(result, [
        result.freed ? `Deleted ${quote(volume)}.` : `Took ${quote(volume)} off your list. Its owner still has it.`,
      ])
    })
}

async function wouldFree(context: Context, volume: string): Promise<boolean> {
  try {
    return (await context.call('volumeOpen', { params: { volume } })).own
  } catch (error) {
    // One that has been freed already may still be on the list.
    if (exitStatusOf(error) === EXIT.notFound) return false
    throw error
  }
}

async function confirm({ signal }: Context, volume: string): Promise<void> {
  const warning = `This deletes ${quote(volume)} and all its snapshots, for everyone, and cannot be undone.`
  if (!isInteractive()) throw new InvalidInputError(`${warning} Add --yes to go ahead.`)
  const answer = await ask(`${warning} Delete it? [y/N] `, { signal })
  if (!/^y(es)?$/i.test(unquoted(answer ?? ''))) throw new InvalidInputError('Nothing was deleted.')
}
