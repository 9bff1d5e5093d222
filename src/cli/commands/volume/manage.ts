import type { Command } from 'commander'
import { quote } from '../../../files/path.ts'
import { parseDurationMs, parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { readToken } from '../../input.ts'
import { minCopiesOption, minCopiesWithProofOption } from '../../options.ts'
import { withSecretSaved } from '../../save-secret.ts'
import { spaceLines } from '../../space-lines.ts'
import { confirm } from './confirm.ts'
import { UNDELETE_ADVICE } from './undelete.ts'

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
    .addOption(minCopiesOption())
    .action(async (volume: string, flags: { public?: boolean; keep?: number; minCopies?: number }) => {
      const params = { volume, public: flags.public, keepMs: flags.keep, minCopies: flags.minCopies }
      const info = await withSecretSaved(context, async () => context.call('volumeCreate', { params }))
      await context.result(info, spaceLines([info]))
    })
}

export function openCommand(parent: Command, context: Context): void {
  parent
    .command('open')
    .summary("add someone's volume to yours, by its token")
    .argument('<token>', 'from "ringstore volume share", or - to be asked for it or to pipe it in')
    .argument('<name>', 'what you will call it', parseNonEmpty)
    .addOption(minCopiesOption())
    .action(async (given: string, name: string, flags: { minCopies?: number }, command: Command) => {
      const volume = await readToken(given, command, context.signal)
      // A bad token is refused before the user is made to save a secret.
      await context.call('volumeOpen', { params: { volume, ...flags } })
      const info = await withSecretSaved(context, async () =>
        context.call('volumeOpen', { params: { volume, name, ...flags } }),
      )
      await context.result(info, spaceLines([info]))
    })
}

export function rmCommand(parent: Command, context: Context): void {
  parent
    .command('rm')
    .summary("delete a volume of yours, or take someone else's off your list")
    .description(
      "Deletes a volume that you made, with its snapshots, for everyone who has it. Someone else's is only taken off " +
        'your list. No folder on disk is touched. ' +
        UNDELETE_ADVICE,
    )
    .argument('<name>', 'the volume', parseNonEmpty)
    .option('-y, --yes', 'do not ask')
    .addOption(minCopiesWithProofOption())
    .action(async (volume: string, { yes = false, minCopies }: { yes?: boolean; minCopies?: number }) => {
      const ownership = await ownershipOf(context, volume)
      const loss = `${quote(volume)} and all its snapshots, for everyone. ${UNDELETE_ADVICE}`
      if (!yes && ownership === 'own') await confirm(context, `This deletes ${loss}`, 'Delete it?')
      if (!yes && ownership === 'unreadable')
        await confirm(context, `The volume cannot be read. If it is yours, this deletes ${loss}`, 'Delete it?')
      const result = await context.call('volumeRemove', { params: { volume, minCopies } })
      const rest = {
        lent: ' Its owner still has it.',
        deleted: ' It had been deleted already.',
        own: '',
        unreadable: '',
      }
      await context.result(result, [
        result.freed
          ? `Deleted ${quote(volume)}. ${UNDELETE_ADVICE}`
          : `Took ${quote(volume)} off your list.${rest[ownership]}`,
      ])
    })
}

/**
 * Whose volume this is, which decides whether "rm" asks first. A volume that has lost a part is "not found" too, and
 * may still hold data. So it counts as deleted only if the node says that it has been removed.
 */
async function ownershipOf(context: Context, volume: string): Promise<'own' | 'lent' | 'deleted' | 'unreadable'> {
  try {
    return (await context.call('volumeOpen', { params: { volume } })).own ? 'own' : 'lent'
  } catch (error) {
    // Only a token is ever revoked. If it is this device that has been shut out, the removal fails too.
    if (error instanceof Error && error.name === 'NotAuthorizedError' && /token/.test(error.message)) return 'lent'
    if (!(error instanceof Error) || !['NotFoundError', 'InvalidInputError'].includes(error.name)) throw error
    if (/^The volume .* has been removed\.$/.test(error.message)) return 'deleted'
    if (/^(You have no volume named|The space .* holds no volume)/.test(error.message)) throw error
    return 'unreadable'
  }
}
