// Describes the users whose spaces the ring stores, by what the roster and the member table say of them.

import { RING } from '../access/log/access-log.ts'
import { hostOf, type Statement } from '../access/log/statement.ts'
import type { Host } from '../ring/member.ts'
import { refOf, type RosterParts } from './roster-parts.ts'
import type { UserInfo } from './usage-api.ts'

type Parts = Pick<RosterParts, 'access' | 'chord'>

/** The user who now owns all that this one did. */
export function presentUser({ access }: Parts, user: string): string {
  return access.log.lineage(user).at(-1)!
}

/** By present user, every admission in the log, whether or not it stands. */
export function admissionsByUser(parts: Parts): Map<string, Statement[]> {
  const admissions = parts.access.log.about(RING).filter(({ kind }) => kind === 'admission')
  return Map.groupBy(admissions, ({ subject }) => presentUser(parts, subject!.user))
}

export function hasLeft({ chord }: Parts, host: Host): boolean {
  return chord.view.table.get(host)?.member.phase === 'left'
}

/** Whether the host is on the roster, and has not left as far as this node knows. */
export function isStaying(parts: Parts, host: Host): boolean {
  return !parts.access.doorkeeper.isOut(host) && !hasLeft(parts, host)
}

export function describeUser(parts: Parts, user: string, admissions: Statement[] = []): UserInfo {
  const { log, exchange, doorkeeper, identity } = parts.access
  const hosts = [...new Set(admissions.map(hostOf))]
  let state: UserInfo['state'] = hosts.length === 0 ? 'client' : 'departed'
  if (hosts.some((host) => doorkeeper.isOut(host))) state = 'expelled'
  if (hosts.some((host) => isStaying(parts, host))) state = 'member'
  if (log.roster.admins?.rankOf(user) !== undefined) state = 'admin'
  return {
    user,
    hosts: hosts.map((host) => refOf(parts, host)),
    state,
    self: user === identity().user,
    purged: exchange.purges.against([user]).length > 0,
  }
}
