import { InvalidInputError } from '../errors.ts'
import type { StrandedTransactions } from './access-api.ts'
import type { NodeParts } from './node-parts.ts'
import { catchUp, refOf, requireAdmin, type RosterParts } from './roster-parts.ts'

/** Anyone on a member may look. An open ring has no admins, so there any member may recover. */
export async function recoverTransactions(
  parts: RosterParts & NodeParts<'registers'>,
  dryRun: boolean,
): Promise<StrandedTransactions> {
  const { registers } = parts
  if (registers === undefined)
    throw new InvalidInputError('Only a member can ask the hosts about transactions, and this node is a client.')
  if (!dryRun && !parts.access.log.settings.open) {
    await catchUp(parts)
    requireAdmin(parts, 'recover transactions')
  }
  const { absent, wiped, ...counts } = await registers.recover(dryRun)
  return { ...counts, absent: absent.map((host) => refOf(parts, host)), wiped: wiped.map((host) => refOf(parts, host)) }
}
