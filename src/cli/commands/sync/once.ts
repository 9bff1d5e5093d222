import type { Command } from 'commander'
import { InvalidInputError, NotFoundError, UnavailableError } from '../../../errors.ts'
import { quote } from '../../../files/path.ts'
import { rootOf } from '../../../sync/disk.ts'
import { pull, push, type Report } from '../../../sync/index.ts'
import { counted } from '../../../words.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { warnIfDegraded } from '../../degraded.ts'
import { keepHeapSmall } from '../../heap.ts'
import { excludeOption, minCopiesOption } from '../../options.ts'
import { warnIfStale } from '../../stale.ts'
import { confirm } from '../volume/confirm.ts'
import { nodeVolume, paramsToWrite } from '../volume/node-volume.ts'
import { machineParts } from '../volume/sync-parts.ts'

interface OnceFlags {
  exclude?: string[]
  yes?: boolean
  minCopies?: number
}

export function onceCommand(parent: Command, context: Context): void {
  parent
    .command('once')
    .summary('carry the changes both ways, one time')
    .argument('<dir>', 'the folder, which is made if it is missing', parseNonEmpty)
    .argument('<name>', 'the volume, or a token', parseNonEmpty)
    .addOption(excludeOption())
    .option('-y, --yes', "do not ask before deleting all or most of the volume's files")
    .addOption(minCopiesOption())
    .action(async (folder: string, volume: string, { exclude, yes = false, minCopies }: OnceFlags) => {
      keepHeapSmall()
      const root = rootOf(folder, context.dataDir, false)
      if ((await context.call('syncList')).some(({ dir }) => dir === root))
        throw new InvalidInputError(`The node keeps ${quote(root)} in step already. "sync wait" returns when it is.`)
      const params = paramsToWrite(volume, minCopies)
      const [info, losses] = await Promise.all([context.call('volumeOpen', { params }), context.call('volumeLosses')])
      const parts = { ...machineParts(context), volume: nodeVolume(context, params, info), losses }
      const options = { delete: true, twoWay: true, exclude }
      const ask = async (warning: string): Promise<void> => (yes ? undefined : confirm(context, warning))
      const canPush = info.writable && parts.fs.stat(root) !== undefined
      const pushAll = (): Promise<Report> => push(parts, root, { ...options, confirm: ask })
      let pushed = canPush ? await pushAll() : undefined
      let early: Report | undefined
      if (pushed?.awaitsRules === true) {
        // What that pull cannot do yet, the one after the push does or reports.
        early = await pull({ ...parts, onNote: undefined }, root, options)
        pushed = await pushAll()
        if (pushed.awaitsRules)
          pushed.fail('', 'Nothing was sent, since a .ringstoreignore of the volume could not be fetched.')
      }
      const pulled = await pull(parts, root, options)
      for (const count of ['files', 'bytes', 'deleted'] as const) pulled[count] += early?.[count] ?? 0
      warnIfStale(pulled.stale)
      if (pushed?.receipt) await warnIfDegraded(context, pushed.receipt)
      await finish(context, pushed, pulled)
    })
}

async function finish(context: Context, pushed: Report | undefined, pulled: Report): Promise<void> {
  const [sent, fetched] = [pushed, pulled].map((report) => {
    const { files = 0, bytes = 0, deleted = 0 } = report ?? {}
    return { files, bytes, deleted }
  })
  const failed = [...(pushed?.failed ?? []), ...pulled.failed]
  const told = ({ files, deleted }: NonNullable<typeof sent>): string =>
    `${counted(files, 'file')} and ${counted(deleted, 'deletion')}`
  await context.result({ sent, fetched, conflicts: pushed?.conflicts ?? [], failed, stale: pulled.stale }, [
    `Sent ${told(sent!)}. Fetched ${told(fetched!)}.`,
  ])
  const paths = new Set(failed.map(({ path }) => path)).size
  const summary = pulled.damage ?? `${counted(paths, 'path')} did not go through. The rest did.`
  if (pulled.has('lost')) throw new NotFoundError(summary)
  if (pulled.has('unavailable')) throw new UnavailableError(summary)
  if (paths > 0) throw new Error(summary)
}
