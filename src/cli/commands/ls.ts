import type { Command } from 'commander'
import type { ItemOf } from '../../http/routes/index.ts'
import { parseRingPath } from '../arguments.ts'
import type { Context } from '../context.ts'
import { jsonText, print, shownName, shownSize } from '../output.ts'

const SIZE_COLUMNS = '1020 KiB'.length

export function lsCommand(program: Command, context: Context): void {
  program
    .command('ls')
    .summary("list a stored folder's entries")
    .description("Lists a stored folder's entries: the CID, size and name of each.")
    .argument('<cid[/path]>', 'the folder to list', parseRingPath)
    .action(async (path: string) => {
      let count = 0
      // The array is printed as it arrives, so that a folder of any size takes no memory.
      await context.call('ls', {
        params: { path },
        onItem: async (entry) => {
          await print(context.json ? `${count++ === 0 ? '[' : ','}\n${jsonText(entry)}` : `${lineFor(entry)}\n`)
        },
      })
      if (context.json) await print(count === 0 ? '[]\n' : '\n]\n')
    })
}

function lineFor(entry: ItemOf<'ls'>): string {
  const size = entry.type === 'file' ? shownSize(entry.sizeBytes) : '-'
  const suffix = entry.type === 'symlink' ? ` -> ${shownName(entry.target)}` : entry.type === 'folder' ? '/' : ''
  return `${entry.cid}  ${size.padStart(SIZE_COLUMNS)}  ${shownName(entry.name)}${suffix}`
}
