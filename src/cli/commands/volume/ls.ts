import type { Command } from 'commander'
import type { VolumeEntry, VolumeInfo } from '../../../index.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { Listing } from '../../listing.ts'
import { note, shownName, shownSize, shownTime } from '../../output.ts'
import { spaceLines } from '../../space-lines.ts'

export function lsCommand(parent: Command, context: Context): void {
  parent
    .command('ls')
    .alias('list')
    .summary('list your volumes, or a folder in one')
    .argument('[name]', 'a volume, or a token', parseNonEmpty)
    .argument('[path]', 'a folder or file in it')
    .action((volume?: string, path?: string) =>
      volume === undefined ? listVolumes(context) : listEntries(context, volume, path),
    )
}

async function listVolumes(context: Context): Promise<void> {
  const volumes: VolumeInfo[] = []
  await context.call('volumeList', { onItem: (volume) => void volumes.push(volume) }).catch(async (error: unknown) => {
    if (volumes.length > 0) await context.result(volumes, spaceLines(volumes))
    throw error
  })
  if (volumes.length === 0 && !context.json)
    note('You have no volumes. Make one with "ringstore volume create", or bring yours back with "ringstore recover".')
  await context.result(volumes, spaceLines(volumes))
}

async function listEntries(context: Context, volume: string, path: string | undefined): Promise<void> {
  const listing = new Listing(context, entryLine)
  await context.call('volumeEntries', { params: { volume, path }, onItem: (entry) => listing.add(entry) })
  await listing.end()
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
