// Who is a member of the ring, worked out from the statements of the access log. The result depends only on the set of
// statements, and not on their order or on any clock, so all nodes that have the same statements agree on it.

import { toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import type { Chain } from '../chain.ts'
import { Admins, type Users } from './admins.ts'
import { byDate, hostOf, type Statement } from './statement.ts'

/**
 * - `void`: the member that let it in, or made its invite, has been expelled without keeping it. It may join again.
 * - `unknown`: this node has no admission of it, perhaps because the news is still on its way.
 */
export type HostStanding = 'member' | 'expelled' | 'void' | 'unknown'

/** A user and a device, as one string. Members sign as such a pair, and each admission brings one in. */
export function actorOf({ user, author }: Chain): string {
  return user + author.device
}

export class Roster {
  /** An unclaimed ring has none. Whoever has its ring key is then a member. */
  readonly admins: Admins | undefined
  /** The admissions that stand, by host and by actor. Those of expelled hosts are among them. */
  private byHost = new Map<Host, Statement[]>()
  private byActor = new Map<string, Statement[]>()
  private readonly byDevice: Map<string, Statement[]>
  private readonly admitted: Set<Statement>
  private readonly applicants: Set<Host>
  /** For each host, the expulsions of its device by the users that it is tied to. */
  private byOwnUsers = new Map<Host, Statement[]>()
  /** The ids of the invites that expulsions have ended, each with those of the expulsions that are by admins. */
  private readonly endedInvites = new Map<string, Statement[]>()

  constructor(
    readonly claim: Statement | undefined,
    private readonly statements: Statement[],
    private readonly users: Users,
  ) {
    const admissions = statements.filter(({ kind }) => kind === 'admission')
    this.applicants = new Set(admissions.map(hostOf))
    this.admins = claim && new Admins(claim, statements, users)
    for (const expulsion of new Set(this.admins?.expelledHosts.values())) this.endInvites(expulsion, [expulsion])

    // An expulsion by a host's own user counts only if the admission that ties the two stands, and it can make other
    // admissions void in turn. So they are judged again with those hosts gone, and once more without any host that has
    // proved never to have been in.
    this.admitted = this.admit(admissions)
    for (let pass = 0; pass < 2 && claim !== undefined; pass++) {
      const found = this.ownUsersExpulsions()
      if (found.size === this.byOwnUsers.size) break
      this.byOwnUsers = found
      this.admitted = this.admit(admissions)
    }
    for (const expulsion of [...this.byOwnUsers.values()].flat()) this.endInvites(expulsion, [])
    this.byDevice = Map.groupBy([...this.byActor.values()].flat(), ({ subject }) => subject!.author.device)
  }

  standingOf(host: Host): HostStanding {
    if (this.claim === undefined) return 'member'
    if (this.expulsionOf(host) !== undefined) return 'expelled'
    return this.byHost.has(host) ? 'member' : this.applicants.has(host) ? 'void' : 'unknown'
  }

  /** Every host that has been let in, expelled or not. */
  hosts(): Host[] {
    return [
      ...new Set([...this.byHost.keys(), ...(this.admins?.expelledHosts.keys() ?? []), ...this.byOwnUsers.keys()]),
    ]
  }

  admissionsOf(host: Host): Statement[] {
    return this.byHost.get(host) ?? []
  }

  admissionsOfDevice(device: string): Statement[] {
    return this.byDevice.get(device) ?? []
  }

  /** Whether any host has been let in as this user's. */
  hasUser(user: string): boolean {
    return [...this.byActor.keys()].some((actor) => actor.startsWith(user))
  }

  expulsionOf(host: Host): Statement | undefined {
    return this.admins?.expelledHosts.get(host) ?? this.byOwnUsers.get(host)?.[0]
  }

  /** Whether an expulsion has ended this invite. */
  hasEnded(invite: string): boolean {
    return this.endedInvites.has(invite)
  }

  /** Whether one of the statements that the roster was made from stands. */
  includes(statement: Statement): boolean {
    return this.admitted.has(statement) || this.admins?.standing.has(statement) === true
  }

  /** Whether what an actor has done as a member stands: it is on the roster, or its expulsion keeps the statement. */
  upholds(actor: string, statement: Statement | undefined): boolean {
    const keepsIt = ({ keeps }: Statement): boolean => statement !== undefined && keeps.has(statement.id)
    return (
      this.byActor.get(actor)?.every((admission) => this.expulsionsAgainst(admission, statement).every(keepsIt)) ??
      false
    )
  }

  /** The number of copies that admins have asked for, in a ring that was founded with `founding`. */
  replicas(founding: number): number {
    // With fewer copies, a stolen host could have the only one of some data. So only a recovery secret can lower it.
    return this.decisions('replicas').reduce(
      (count, { signer, body }) => (signer.device === undefined ? body.replicas! : Math.max(count, body.replicas!)),
      founding,
    )
  }

  /** The admins' statements of one kind that stand, the earliest first. */
  decisions(kind: Statement['kind']): Statement[] {
    return this.statements.filter((statement) => statement.kind === kind && this.includes(statement)).sort(byDate)
  }

  /**
   * The expulsions that have to keep a statement by the actor of this admission. An admin's word is final. Otherwise all
   * of the host's users have to agree, as a thief can tie the host to a user of its own.
   */
  private expulsionsAgainst(admission: Statement, statement: Statement | undefined): Statement[] {
    if (this.claim === undefined) return []
    const host = hostOf(admission)
    const byAdmin = this.admins!.expelledHosts.get(host)
    if (byAdmin !== undefined) return [byAdmin]
    // If one user's expulsion could void the tie to another, two could cancel each other, and the host would stay.
    if (statement?.kind === 'admission' && hostOf(statement) === host) return []
    return this.byOwnUsers.get(host) ?? []
  }

  private ownUsersExpulsions(): Map<Host, Statement[]> {
    const found = new Map<Host, Statement[]>()
    for (const [host, ties] of this.byHost) {
      const expulsions = ties.flatMap(({ subject }) => this.users.expulsionOf(subject!) ?? [])
      if (expulsions.length > 0) found.set(host, expulsions.sort(byDate))
    }
    return found
  }

  /** Any member may end an invite. Only an admin's expulsion also puts out those who have come with it. */
  private endInvites(expulsion: Statement, deciding: Statement[]): void {
    for (const invite of expulsion.body.expulsion!.invites.map(toHex))
      this.endedInvites.set(invite, [...(this.endedInvites.get(invite) ?? []), ...deciding])
  }

  /** Lets in each host whose sponsor is in, until no more can be. */
  private admit(admissions: Statement[]): Set<Statement> {
    const admitted = new Set<Statement>()
    this.byHost = new Map()
    this.byActor = new Map()
    for (let before = -1; admitted.size > before;) {
      before = admitted.size
      for (const admission of admissions) {
        if (admitted.has(admission) || !this.mayEnter(admission)) continue
        admitted.add(admission)
        const [host, actor] = [hostOf(admission), actorOf(admission.subject!)]
        this.byHost.set(host, [...this.admissionsOf(host), admission])
        this.byActor.set(actor, [...(this.byActor.get(actor) ?? []), admission])
      }
    }
    return admitted
  }

  private mayEnter(admission: Statement): boolean {
    if (this.claim === undefined || this.claim.keeps.has(admission.id)) return true
    const { invite, maker } = admission.body.admission!
    const enders = (invite && this.endedInvites.get(toHex(invite))) ?? []
    return (
      this.upholds(actorOf(admission.signer), admission) &&
      (maker === undefined || this.upholds(toHex(maker), admission)) &&
      enders.every(({ keeps }) => keeps.has(admission.id))
    )
  }
}
