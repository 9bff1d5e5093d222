import type { Command } from 'commander'
import type { UsageRow } from '../../index.ts'
import type { Context } from '../context.ts'
import { aligned, counted, note, shownName, shownQuota, shownSize } from '../output.ts'

export function usageCommand(program: Command, context: Context): void {
  program
    .command('usage')
    .summary('show what each space and each invite stores')
    .description(
      'Asks every host, and shows the size of one copy, largest first. What has been removed counts until the trash is emptied.',
    )
    .action(async () => {
      const usage = await context.call('usage')
      const { spaces, invites, unheard } = usage
      if (unheard.length > 0)
        note(`warning: ${counted(unheard.length, 'host')} did not answer, so these sizes are too low.`)
      const tables = [
        aligned([['SPACE', 'SIZE', 'NAME'], ...spaces.map((row) => [row.id, shownSize(row.bytes), nameOf(row)])]),
        aligned([
          ['INVITE', 'SIZE', 'QUOTA', 'NAME'],
          ...invites.map((row) => [row.id, shownSize(row.bytes), shownQuota(row.quotaBytes), nameOf(row)]),
        ]),
      ].filter((lines) => lines.length > 1)
      if (tables.length === 0) note('Nothing is stored.')
      await context.result(
        usage,
        tables.flatMap((lines, index) => (index === 0 ? lines : ['', ...lines])),
      )
    })
}

function nameOf({ name = '' }: UsageRow): string {
  return shownName(name)
}
