import type { Command } from 'commander'
import type { Usage, UsageRow } from '../../index.ts'
import { counted } from '../../words.ts'
import type { Context } from '../context.ts'
import { aligned, note, shownName, shownQuota, shownSize } from '../output.ts'
import { shownUser } from './purge.ts'

export function usageCommand(program: Command, context: Context): void {
  program
    .command('usage')
    .summary('show what each space, volume and invite stores')
    .description(
      'Asks every host, and shows the size of one copy, largest first. HISTORY is what a volume keeps only for its ' +
        'snapshots, which "volume prune" frees. TRASH has been removed, and hosts free it in time or on "gc".',
    )
    .action(async () => {
      const usage = await context.call('usage')
      const { spaces, invites, unheard } = usage
      if (unheard.length > 0)
        note(`warning: ${counted(unheard.length, 'host')} did not answer, so these sizes are too low.`)
      if (usage.changingReplicas) note('warning: the number of copies is changing, so these sizes may be far off.')
      const tables = [
        aligned([['SPACE', 'LIVE', 'HISTORY', 'TRASH', 'SIZE', 'NAME'], ...spaces.map(spaceRow)]),
        aligned([['INVITE', 'TRASH', 'SIZE', 'QUOTA', 'NAME'], ...invites.map(inviteRow)]),
      ].filter((lines) => lines.length > 1)
      if (tables.length === 0) note('Nothing is stored.')
      await context.result(
        usage,
        tables.flatMap((lines, index) => (index === 0 ? lines : ['', ...lines])),
      )
    })
}

function spaceRow({
  id,
  name = '',
  volume,
  liveBytes,
  historyBytes,
  trashBytes,
  bytes,
  owner,
}: Usage['spaces'][number]): string[] {
  const history = volume ? shownSize(historyBytes) : '-'
  const whose = owner === undefined || owner.self ? '' : `of ${shownUser(owner)}`
  return [
    id,
    shownSize(liveBytes),
    history,
    shownSize(trashBytes),
    shownSize(bytes),
    [shownName(name), volume ? '(volume)' : '', whose].filter((part) => part !== '').join(' '),
  ]
}

function inviteRow({ id, name = '', trashBytes, bytes, quotaBytes }: UsageRow): string[] {
  return [id, shownSize(trashBytes), shownSize(bytes), shownQuota(quotaBytes), shownName(name)]
}
