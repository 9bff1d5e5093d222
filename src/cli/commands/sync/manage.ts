import type { Command } from 'commander'
import { quote } from '../../../files/path.ts'
import { realPathOf, rootOf } from '../../../sync/disk.ts'
import { hasCode } from '../../../system-errors.ts'
import { counted } from '../../../words.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { excludeOption } from '../../options.ts'
import { note } from '../../output.ts'
import { withSecretSaved } from '../../save-secret.ts'

export function addCommand(parent: Command, context: Context): void {
  parent
    .command('add')
    .summary('keep a folder in step with a volume, from now on')
    .description(
      'The node merges the folder with the volume, deleting nothing from the volume, and then keeps the two in step, also after a ' +
        'restart. Run it again to change --exclude.',
    )
    .argument('<dir>', 'the folder, which is made if it is missing', parseNonEmpty)
    .argument('<name>', 'the volume, which is made if you have none of that name, or a token', parseNonEmpty)
    .addOption(excludeOption())
    .action(async (folder: string, volume: string, { exclude = [] }: { exclude?: string[] }) => {
      const params = { dir: rootOf(folder, context.dataDir, false), volume, exclude: JSON.stringify(exclude) }
      const status = await context.call('syncAdd', { params }).catch(async (error: unknown) => {
        if (!hasCode(error, 'ENOENT') || !(error as Error).message.startsWith('You have no volume')) throw error
        await withSecretSaved(context, () => context.call('volumeCreate', { params: { volume } }))
        note(
          `You had no volume named ${quote(volume)} here, so it is a new, private one. To use one from another of your ` +
            'machines instead, run "sync rm" and "volume rm", and then "recover".',
        )
        return context.call('syncAdd', { params })
      })
      await context.result(status, [`${quote(status.dir)} is kept in step with ${quote(status.volume)} from now on.`])
    })
}

export function rmCommand(parent: Command, context: Context): void {
  parent
    .command('rm')
    .summary('stop keeping a folder in step; its files and the volume stay')
    .argument('<dir>', 'the folder', parseNonEmpty)
    .action(async (folder: string) => {
      const status = await context.call('syncRemove', { params: { dir: realPathOf(folder) } })
      if (status.state === 'syncing' || status.state === 'waiting')
        note('warning: It was not in step, so each side may have changes that the other lacks.')
      await context.result(status, [`${quote(status.dir)} is no longer kept in step. Its files and the volume stay.`])
    })
}

export function confirmCommand(parent: Command, context: Context): void {
  parent
    .command('confirm')
    .summary('let a large deletion through, or accept a folder that has been replaced')
    .argument('<dir>', 'the folder', parseNonEmpty)
    .action(async (folder: string) => {
      const decided = await context.call('syncConfirm', { params: { dir: realPathOf(folder) } })
      const deleting = `Deleting ${counted(decided.files, 'file')} from the volume. Its snapshots still have them.`
      const merging = 'Merging the folder with the volume. Nothing is deleted.'
      await context.result(decided, [
        decided.adopted ? merging : decided.files > 0 ? deleting : 'Nothing waits for a yes.',
      ])
    })
}

export function restoreCommand(parent: Command, context: Context): void {
  parent
    .command('restore')
    .summary('undo a large deletion that is waiting, by fetching its files again')
    .argument('<dir>', 'the folder', parseNonEmpty)
    .action(async (folder: string) => {
      const decided = await context.call('syncRestore', { params: { dir: realPathOf(folder) } })
      const none = 'No deletion is waiting. "volume restore" brings back what has been deleted from the volume.'
      await context.result(decided, [decided.files > 0 ? `Fetching ${counted(decided.files, 'file')} again.` : none])
    })
}
