import type { Command } from 'commander'
import { InvalidInputError } from '../../../errors.ts'
import type { VolumeEntry, VolumeInfo } from '../../../index.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { isUnavailable } from '../../exit-status.ts'
import { ListPrinter } from '../../list-printer.ts'
import { allowStaleOption } from '../../options.ts'
import { note, shownName, shownSize, shownTime } from '../../output.ts'
import { spaceLines } from '../../space-lines.ts'
import { warnIfStale } from '../../stale.ts'
import { atOption, momentParams } from './moment.ts'
import type { VolumeParams } from './node-volume.ts'

type LsFlags = { at?: string; allowStale?: boolean }

export function lsCommand(parent: Command, context: Context): void {
  parent
    .command('ls')
    .alias('list')
    .summary('list your volumes, or a folder in one')
    .argument('[name]', 'a volume, or a token', parseNonEmpty)
    .argument('[path]', 'a folder or file in it')
    .addOption(atOption())
    .addOption(allowStaleOption())
    .action(async (volume: string | undefined, path: string | undefined, { at, allowStale }: LsFlags) => {
      if (volume === undefined && at !== undefined)
        throw new InvalidInputError('--at lists one volume as it was. Give its name too.')
      if (volume === undefined) return listVolumes(context, allowStale)
      const moment = at === undefined ? {} : await momentParams(context, at)
      return listEntries(context, { volume, path, allowStale, ...moment })
    })
}

async function listVolumes(context: Context, allowStale: boolean | undefined): Promise<void> {
  const volumes: VolumeInfo[] = []
  try {
    await context.call('volumeList', { params: { allowStale }, onItem: (volume) => void volumes.push(volume) })
  } catch (error) {
    const excused = allowStale === true && isUnavailable(error)
    if (excused || volumes.length > 0) await context.result(volumes, spaceLines(volumes))
    if (excused) return warnIfStale(true)
    throw error
  }
  if (volumes.length === 0 && !context.json)
    note('You have no volumes. Make one with "ringstore volume create", or bring yours back with "ringstore recover".')
  await context.result(volumes, spaceLines(volumes))
  if (volumes.some(({ revoked }) => revoked) && !context.json)
    note('A revoked volume\'s token no longer works. Ask its owner for a new one, or run "ringstore volume rm" on it.')
}

async function listEntries(context: Context, params: VolumeParams & { path: string | undefined }): Promise<void> {
  const listing = new ListPrinter(context, entryLine)
  const { stale } = await context.call('volumeEntries', { params, onItem: (entry) => listing.add(entry) })
  await listing.end()
  warnIfStale(stale)
}

function entryLine({ path, type, size, mode, mtimeMs, target }: VolumeEntry): string {
  const name = shownName(path.slice(path.lastIndexOf('/') + 1))
  return [
    mode.toString(8).padStart(4),
    (type === 'file' ? shownSize(size) : '-').padStart(9),
    shownTime(mtimeMs),
    type === 'folder' ? `${name}/` : target === undefined ? name : `${name} -> ${shownName(target)}`,
  ].join('  ')
}
