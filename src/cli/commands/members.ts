import type { Command } from 'commander'
import type { MemberInfo } from '../../index.ts'
import type { Context } from '../context.ts'
import { aligned, shownName, shownSize } from '../output.ts'

export function membersCommand(program: Command, context: Context): void {
  program
    .command('members')
    .summary("list the ring's hosts, and say whether all data has its copies")
    .description('Asks every host how it stands. The last line says whether all data has its copies.')
    .action(async () => {
      const survey = await context.call('survey')
      const head = ['PEER', 'STATE', 'ZONE', 'SHARE', 'STORED', 'ROOM', 'REACHED', 'ADDRESS']
      await context.result(survey, [...aligned([head, ...survey.members.map(rowOf)]), '', survey.health.summary])
    })
}

function rowOf({ peerId, self, state, full, zone = '-', share, report, path, addresses }: MemberInfo): string[] {
  const size = (bytes: number | undefined): string => (bytes === undefined ? '-' : shownSize(bytes))
  const address = addresses.find((text) => !/^\/(ip4\/127\.|ip6\/::1\/)/.test(text)) ?? addresses[0] ?? '-'
  return [
    peerId,
    full ? `${state}, full` : state,
    shownName(zone),
    `${Math.round(100 * share)}%`,
    size(report?.storedBytes),
    size(report?.roomBytes),
    self ? 'this node' : (path ?? '-'),
    shownName(address),
  ]
}
