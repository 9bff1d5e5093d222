import type { Command } from 'commander'
import type { MemberInfo } from '../../index.ts'
import type { Context } from '../context.ts'
import { isInDanger } from '../doctor/health-findings.ts'
import { EXIT } from '../exit-status.ts'
import { aligned, shownName, shownSize } from '../output.ts'

export function membersCommand(program: Command, context: Context): void {
  program
    .command('members')
    .summary("list the ring's hosts, and say whether all data has its copies")
    .description(
      'Asks every host how it stands. The last line says whether all data has its copies. Exits with 1 if data is lost or at risk.',
    )
    .action(async () => {
      const survey = await context.call('survey')
      const head = ['PEER', 'NAME', 'STATE', 'ZONE', 'SHARE', 'STORED', 'ROOM', 'REACHED', 'ADDRESS']
      const { members, health } = survey
      const warnings = health.warnings.map(({ text, advice }) => shownName(context.withFlags(`${text} ${advice}`)))
      await context.result(survey, [
        ...aligned([head, ...members.map(rowOf)]),
        '',
        ...warnings,
        context.withFlags(health.summary),
      ])
      if (isInDanger(health)) process.exitCode = EXIT.failed
    })
}

function rowOf(member: MemberInfo): string[] {
  const {
    peerId,
    name = '-',
    self,
    state,
    full,
    zone = '-',
    share,
    report,
    path,
    addresses,
    lacks,
    otherProtocol,
  } = member
  const version = otherProtocol === undefined ? lacks.length > 0 && 'lags' : 'other version'
  const size = (bytes: number | undefined): string => (bytes === undefined ? '-' : shownSize(bytes))
  const address = addresses.find((text) => !/^\/(ip4\/127\.|ip6\/::1\/)/.test(text)) ?? addresses[0] ?? '-'
  return [
    peerId,
    shownName(name),
    [state, full && 'full', version].filter(Boolean).join(', '),
    shownName(zone),
    `${Math.round(100 * share)}%`,
    size(report?.storedBytes),
    size(report?.roomBytes),
    self ? 'this node' : (path ?? '-'),
    shownName(address),
  ]
}
