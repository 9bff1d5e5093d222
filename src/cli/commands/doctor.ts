import type { Command } from 'commander'
import type { Status } from '../../index.ts'
import { describeFailure } from '../../system-errors.ts'
import type { Context } from '../context.ts'
import { examineAccess } from '../doctor/access-findings.ts'
import type { Finding } from '../doctor/finding.ts'
import { examineHealth } from '../doctor/health-findings.ts'
import { examineNode } from '../doctor/node-findings.ts'
import { EXIT, isUnavailable } from '../exit-status.ts'
import { shownName } from '../output.ts'
import { describeStranded, isStranded } from './transactions.ts'

const TRY_INVITE = 'To see why this machine cannot join, run "ringstore doctor INVITE".'
const NEW_INVITE = 'Start it again with --join and a new invite.'
const EMPTY_FILE = 'bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku'

export function doctorCommand(program: Command, context: Context): void {
  program
    .command('doctor')
    .summary('explain what is wrong with a node, its ring or its data')
    .description(
      'Explains how the running node stands with its ring, whether data is safe, and what to do if not. With an invite ' +
        'it needs no node, and checks whether this machine could join. Exits with 1 if it finds a problem.',
    )
    .argument('[invite]', 'an invite to check')
    .action(async (invite: string | undefined) => {
      const findings = await (invite === undefined ? askNode(context) : checkInvite(invite, context))
      const healthy = findings.every(({ level }) => level !== 'problem')
      await context.result(
        { healthy, findings },
        findings.flatMap((finding) => linesFor(finding, context)),
      )
      if (!healthy) process.exitCode = EXIT.failed
    })
}

async function askNode(context: Context): Promise<Finding[]> {
  try {
    const status = await context.call('status')
    if (status.offRoster !== undefined) return [{ level: 'problem', text: status.offRoster }]
    if (status.purged !== undefined) return [{ level: 'problem', text: status.purged }, ...examineNode(status)]
    const refusal = status.role === 'client' ? await refusalOf(context) : []
    if (refusal.length > 0) return [...examineNode(status), ...refusal]
    return [
      ...examineNode(status),
      ...(await Promise.all([askRing(context), askTransactions(context, status)])).flat(),
      ...(await askAccess(context, status)),
    ]
  } catch (error) {
    context.signal.throwIfAborted()
    const advice = isUnavailable(error) ? `It has not joined its ring. ${TRY_INVITE}` : TRY_INVITE
    return [{ level: 'problem', text: describeFailure(error), advice }]
  }
}

async function askRing(context: Context): Promise<Finding[]> {
  try {
    return examineHealth((await context.call('survey')).health)
  } catch (error) {
    context.signal.throwIfAborted()
    // A guest may not ask, and nothing is wrong with that.
    const level = error instanceof Error && error.name === 'NotAuthorizedError' ? 'note' : 'problem'
    return [{ level, text: `Whether data has its copies is not known. ${describeFailure(error)}` }]
  }
}

/** No data is at risk, so it is no problem for a ring that never uses them. Only a member can ask. */
async function askTransactions(context: Context, { role }: Status): Promise<Finding[]> {
  // If the ring cannot be asked, `askRing` says why.
  const found =
    role === 'member'
      ? await context.call('transactionsRecover', { params: { dryRun: true } }).catch(() => undefined)
      : undefined
  if (found === undefined || !isStranded(found)) return []
  const advice =
    'Bring those hosts back. If they are gone for good, an admin can run "ringstore transactions --recover".'
  return [{ level: 'note', text: describeStranded(found), advice }]
}

async function askAccess(context: Context, status: Status): Promise<Finding[]> {
  const { state } = await context.call('secretState')
  // A member has the list itself. A client would have to ask hosts, which may be what is wrong.
  const admins = status.role === 'member' ? (await context.call('adminList')).admins : []
  return examineAccess(status, state, admins)
}

/** A client learns that its invite was revoked, or has expired, only when it asks for something. */
async function refusalOf(context: Context): Promise<Finding[]> {
  try {
    await context.call('check', { params: { path: EMPTY_FILE } })
  } catch (error) {
    if (error instanceof Error && error.name === 'NotAuthorizedError')
      return [{ level: 'problem', text: `The ring refuses this node. ${error.message}`, advice: NEW_INVITE }]
  }
  return []
}

async function checkInvite(invite: string, { signal }: Context): Promise<Finding[]> {
  // Its libraries take longer to load than most commands take to run.
  const { examineInvite } = await import('../doctor/invite-findings.ts')
  return examineInvite(invite, signal)
}

function linesFor({ level, text, advice }: Finding, context: Context): string[] {
  return [
    level.padEnd(9) + shownName(context.withFlags(text)),
    ...(advice === undefined ? [] : [' '.repeat(9) + context.withFlags(advice)]),
  ]
}
