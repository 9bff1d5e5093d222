// Whose data an admin has asked to have removed. A purge only says so: host/purged-spaces.ts waits out the trash period.

import { NotAuthorizedError } from '../../errors.ts'
import { toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import type { AccessLog } from './access-log.ts'
import type { Roster } from './roster.ts'
import { hostOf, type Statement } from './statement.ts'

/** What shows whose a space is. */
export interface Ownership {
  /** The key that the space's chains begin with. */
  root: string
  /** The space is from format 1, so `root` is its own key, and no user's. */
  old: boolean
}

/** What is looked up for every write, and so is worked out once for each roster. */
interface Index {
  roster: Roster
  /** By user, the purges that stand and have not been taken back. */
  purges: Map<string, Statement[]>
  /** By user, the admissions that stand. */
  admissions: Map<string, Statement[]>
}

export class Purges {
  private cached: Index | undefined

  constructor(
    private readonly log: AccessLog,
    /** Whether this node knows of the host, and has not heard that it has left. */
    private readonly isPresent: (host: Host) => boolean,
  ) {}

  get any(): boolean {
    return this.index.purges.size > 0
  }

  /** The purges that stand and have not been taken back, whether or not they are in force. */
  standing(): Statement[] {
    return [...this.index.purges.values()].flat()
  }

  inForce(): Statement[] {
    return [...new Set([...this.index.purges.keys()].flatMap((user) => this.against(this.log.lineage(user))))]
  }

  /** A space's first owner, and then each who has taken it over. An old space that nobody has claimed has none. */
  ownersOf({ root, old }: Ownership): string[] {
    return this.log.lineage(root).slice(Number(old))
  }

  /** The purges that are in force against what these users have owned in turn. */
  against(owners: string[]): Statement[] {
    const { roster, purges, admissions } = this.index
    const named = owners.flatMap((user) => purges.get(user) ?? [])
    if (named.length === 0 || owners.some((user) => roster.admins!.rankOf(user) !== undefined)) return []
    const theirs = owners.flatMap((user) => admissions.get(user) ?? [])
    return named.filter((purge) => theirs.every((admission) => this.hasEnded(admission, purge)))
  }

  /** Why nothing can be written in the spaces of these owners, if that is so. */
  refusal(owners: string[]): NotAuthorizedError | undefined {
    const [purge] = this.against(owners)
    if (purge === undefined) return undefined
    return new NotAuthorizedError(
      `An admin has purged this space's owner (the user ${owners.at(-1)!.slice(0, 16)}), so it takes no writes. ` +
        'Its data can be read until the trash period is over, and is then deleted. Copy it out, or ask an admin to run "purge --undo".',
    )
  }

  /** What to tell a user who has been purged. */
  warningFor(user: string): string | undefined {
    if (this.against(this.log.lineage(user)).length === 0) return undefined
    return (
      `An admin has purged this node's user (${user.slice(0, 16)}). All its spaces and volumes take no writes, and are ` +
      'deleted once the trash period is over. Copy them out now, or ask an admin to run "purge --undo".'
    )
  }

  /**
   * An admission that the purge does not list shows that the user has come back since. That ends the purge for good, or
   * it would strike again, with nobody asking, when that host left years later.
   */
  private hasEnded(admission: Statement, { body }: Statement): boolean {
    const { admissions, left } = body.purge!
    const host = hostOf(admission)
    if (!admissions.some((id) => toHex(id) === admission.id)) return false
    // The log does not say who has left, and a node that joined later never hears of it. So the admin's word counts,
    // unless this node knows better.
    return this.log.roster.standingOf(host) === 'expelled' || (left.includes(host) && !this.isPresent(host))
  }

  private get index(): Index {
    const { roster } = this.log
    if (this.cached?.roster === roster) return this.cached
    const takenBack = new Set(roster.decisions('unpurge').flatMap(({ body }) => body.unpurge!.keys.map(toHex)))
    const purges = roster.decisions('purge').filter(({ id }) => !takenBack.has(id))
    const admissions = purges.length === 0 ? [] : roster.hosts().flatMap((host) => roster.admissionsOf(host))
    return (this.cached = {
      roster,
      purges: Map.groupBy(purges, userOfPurge),
      admissions: Map.groupBy(admissions, ({ subject }) => subject!.user),
    })
  }
}

export function userOfPurge({ body }: Statement): string {
  return toHex(body.purge!.user)
}
