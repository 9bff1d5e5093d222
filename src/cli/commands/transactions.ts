import type { Command } from 'commander'
import type { HostRef, StrandedTransactions } from '../../index.ts'
import { counted, hostLabel } from '../../words.ts'
import type { Context } from '../context.ts'
import { EXIT } from '../exit-status.ts'
import { note, shownName } from '../output.ts'
import { confirm } from './volume/confirm.ts'

const RISKS =
  'Recover only if those hosts are gone for good. If they are still running where this node cannot reach them, both ' +
  'sides will commit, so a lock or a unique name can be granted twice. So it can if they had the only copies of the ' +
  'last commits, which "ringstore losses" would list: the tables then go on from an older state. A transaction whose ' +
  'caller was told that its outcome is unknown may be dropped, or take effect.'

export function transactionsCommand(program: Command, context: Context): void {
  program
    .command('transactions')
    .summary('check that transactions can go on, or recover them')
    .description(
      "A few hosts agree on each table's transactions, and on a volume's conditional writes. If most of them are out of " +
        'reach, those fail as unavailable. This says whether any do, and then exits with 4.',
    )
    .option('--recover', 'for an admin: give them new hosts, if the old ones are gone for good')
    .option('-y, --yes', 'do not ask')
    .action(async ({ recover = false, yes = false }: { recover?: boolean; yes?: boolean }) => {
      const found = await context.call('transactionsRecover', { params: { dryRun: true } })
      if (!recover) {
        await context.result({ ...found, recovered: false }, [describeStranded(found)])
        if (!isStranded(found))
          return note('They also need what any write does, such as hosts with room. "ringstore doctor" checks that.')
        note('Bring those hosts back. If they are gone for good, an admin can run "ringstore transactions --recover".')
        process.exitCode = EXIT.unavailable
        return
      }
      if (isStranded(found) && yes) note(`warning: ${RISKS}`)
      else if (isStranded(found))
        await confirm(context, `${describeStranded(found)} ${RISKS}`, 'Recover?', 'Nothing was changed.')
      // With nothing to ask about, it must not go on to recover what has become stranded since.
      const done = isStranded(found) ? await context.call('transactionsRecover') : found
      const line = isStranded(done)
        ? `Recovered the transactions of ${affected(done)}.`
        : 'There is nothing to recover.'
      await context.result({ ...done, recovered: isStranded(done) }, [line])
    })
}

export function isStranded({ tables, newTables }: StrandedTransactions): boolean {
  return tables > 0 || newTables
}

export function describeStranded(found: StrandedTransactions): string {
  if (!isStranded(found)) return 'Transactions have the hosts that they need.'
  const causes = [
    ...(found.absent.length > 0 ? [`No answer from ${listed(found.absent)}.`] : []),
    ...(found.wiped.length > 0 ? [`The store has been lost on ${listed(found.wiped)}.`] : []),
  ]
  const cause = causes.join(' ') || 'They cannot start until every member has answered once.'
  return `Transactions are unavailable for ${affected(found)}. ${cause}`
}

function affected({ tables, newTables }: StrandedTransactions): string {
  if (tables === 0) return 'tables and volumes on their first use'
  return (
    counted(tables, 'table or volume', 'tables and volumes') + (newTables ? ' (and others on their first use)' : '')
  )
}

function listed(hosts: HostRef[]): string {
  return hosts.map(({ peerId, name }) => shownName(hostLabel({ host: peerId, name }))).join(', ')
}
