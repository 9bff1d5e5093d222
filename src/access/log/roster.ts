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
  /** The deciding expulsion of each host that is off the roster for good. */
  private readonly expelled = new Map<Host, Statement>()
  /** By the id of an invite, the expulsions that have ended it. */
  private readonly endedInvites = new Map<string, Statement[]>()

  constructor(
    readonly claim: Statement | undefined,
    private readonly statements: Statement[],
    private readonly users: Users,
  ) {
    const admissions = statements.filter(({ kind }) => kind === 'admission')
    this.applicants = new Set(admissions.map(hostOf))
    this.admins = claim && new Admins(claim, statements, users)
    for (const [host, expulsion] of this.admins?.expelledHosts ?? []) this.noteExpelled(host, expulsion)

    // An expulsion by a host's own user counts only if the admission that ties the two stands. So admissions are judged
    // once to find those hosts, and again with them gone.
    const ties = [...this.admit(admissions)].filter(({ subject }) => claim && users.expulsionOf(subject!))
    for (const tie of ties.toSorted(byDate)) this.noteExpelled(hostOf(tie), users.expulsionOf(tie.subject!)!)
    this.admitted = new Set([...this.admit(admissions), ...ties])
    this.byDevice = Map.groupBy([...this.byActor.values()].flat(), ({ subject }) => subject!.author.device)
  }

  standingOf(host: Host): HostStanding {
    if (this.claim === undefined) return 'member'
    if (this.expelled.has(host)) return 'expelled'
    return this.byHost.has(host) ? 'member' : this.applicants.has(host) ? 'void' : 'unknown'
  }

  /** Every host that has been let in, expelled or not. */
  hosts(): Host[] {
    return [...new Set([...this.byHost.keys(), ...this.expelled.keys()])]
  }

  admissionsOf(host: Host): Statement[] {
    return this.byHost.get(host) ?? []
  }

  admissionsOfDevice(device: string): Statement[] {
    return this.byDevice.get(device) ?? []
  }

  expulsionOf(host: Host): Statement | undefined {
    return this.expelled.get(host)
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
    const admissions = this.byActor.get(actor)
    return (
      admissions?.every((admission) => {
        const expulsion = this.decidingFor(admission)
        return expulsion === undefined || (statement !== undefined && expulsion.keeps.has(statement.id))
      }) ?? false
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

  /** An admin's list of what is kept comes before that of the host's own user, who may be the one that was expelled. */
  private decidingFor(admission: Statement): Statement | undefined {
    if (this.claim === undefined) return undefined
    const host = hostOf(admission)
    return this.admins!.expelledHosts.get(host) ?? this.users.expulsionOf(admission.subject!) ?? this.expelled.get(host)
  }

  private noteExpelled(host: Host, expulsion: Statement): void {
    if (this.expelled.has(host)) return
    this.expelled.set(host, expulsion)
    for (const invite of expulsion.body.expulsion!.invites.map(toHex))
      this.endedInvites.set(invite, [...(this.endedInvites.get(invite) ?? []), expulsion])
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
