// Who the ring's admins are, and which of their decisions stand. Admins are judged from the most senior down, and each
// can undo only what comes after it, so no two decisions can undo each other.

import { toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import type { Chain } from '../chain.ts'
import { byDate, hostOf, type Statement } from './statement.ts'

/** What the roster needs to know of users. */
export interface Users {
  /** A user, and then each that has taken over from it. */
  lineage(user: string): string[]
  /** The deciding expulsion of a chain's device by its own user, if there is one. */
  expulsionOf(chain: Chain): Statement | undefined
  /** Whether an expulsion of one's own device stands. */
  standsAmongOwn(expulsion: Statement): boolean
}

export interface Admin {
  /** The user who was appointed, and those who have taken over from it. */
  users: string[]
  /** The appointment, or for the first admin the claim. */
  appointment: Statement
}

export class Admins {
  /** The most senior first. */
  readonly list: Admin[] = []
  readonly standing = new Set<Statement>()
  /** The deciding expulsion of each host that an admin has expelled. */
  readonly expelledHosts = new Map<Host, Statement>()
  private readonly expelledDevices = new Map<string, Statement>()
  /** By the id of the appointment that each ends. */
  private readonly dismissals = new Map<string, Statement>()
  private readonly admissions: Map<Host, Statement[]>

  /** `statements` has the roster's admissions, and all that admins may sign. */
  constructor(
    claim: Statement,
    statements: Statement[],
    private readonly users: Users,
  ) {
    this.admissions = Map.groupBy(
      statements.filter(({ kind }) => kind === 'admission'),
      hostOf,
    )
    const acts = Map.groupBy(
      statements.filter(({ kind }) => kind !== 'admission').toSorted(byDate),
      ({ signer }) => signer.user,
    )
    const all: Admin[] = [{ users: users.lineage(claim.signer.users[1]!), appointment: claim }]
    // An array's iterator also visits what is pushed on the way, so appointees come after all who are senior to them.
    for (const admin of all) {
      const own = admin.users.flatMap((user) => acts.get(user) ?? []).filter((act) => !this.standing.has(act))
      for (const act of own.filter(({ kind }) => kind === 'dismissal')) this.judgeResignation(admin, act)
      const dismissal = this.dismissals.get(admin.appointment.id)
      if (dismissal === undefined) this.list.push(admin)
      const allowed = own.filter((act) => this.signerMay(act) && dismissal?.keeps.has(act.id) !== false)
      for (const act of allowed.filter(({ kind }) => kind === 'appointment')) {
        this.standing.add(act)
        all.push({ users: users.lineage(toHex(act.body.appointment!)), appointment: act })
      }
      // The latest comes first, so that an admin can correct what it has kept.
      for (const act of allowed.toReversed()) this.judge(admin, act)
    }
    // Two admins can resign at once, each leaving the ring to the other.
    if (this.list.length === 0) this.list.push(all[0]!)
  }

  /** 0 for the most senior, and `undefined` for a user who is no admin. */
  rankOf(user: string): number | undefined {
    const rank = this.list.findIndex(({ users }) => users.includes(user))
    return rank === -1 ? undefined : rank
  }

  private signerMay(act: Statement): boolean {
    const { device } = act.signer
    const byAdmin = device && this.expelledDevices.get(device.key)
    // An expulsion among one user's devices has been judged with the others of that user.
    if (act.subject !== undefined) return this.users.standsAmongOwn(act) && byAdmin?.keeps.has(act.id) !== false
    return (byAdmin ?? this.users.expulsionOf(act.signer))?.keeps.has(act.id) !== false
  }

  private judgeResignation({ appointment }: Admin, dismissal: Statement): void {
    const endsOwn = dismissal.body.dismissal!.keys.some((id) => toHex(id) === appointment.id)
    if (!endsOwn || this.dismissals.has(appointment.id) || !this.signerMay(dismissal)) return
    this.dismissals.set(appointment.id, dismissal)
    this.standing.add(dismissal)
  }

  private judge(admin: Admin, act: Statement): void {
    const { dismissal, expulsion } = act.body
    if (expulsion !== undefined) {
      if (expulsion.hosts.some((host) => this.isProtected(host, admin, act))) return
      for (const host of expulsion.hosts) if (!this.expelledHosts.has(host)) this.expelledHosts.set(host, act)
      // This user's own devices have been judged already, so the entry counts only against those who come later.
      for (const device of act.subject === undefined ? expulsion.devices.map(toHex) : [])
        if (!this.expelledDevices.has(device)) this.expelledDevices.set(device, act)
    }
    for (const id of dismissal?.keys.map(toHex) ?? []) if (!this.dismissals.has(id)) this.dismissals.set(id, act)
    this.standing.add(act)
  }

  /** Whether the host runs on a device of a senior admin, or on one of this admin's that the act does not expel. */
  private isProtected(host: Host, admin: Admin, act: Statement): boolean {
    const protectedUsers = new Set([...this.list, admin].flatMap(({ users }) => users))
    return (this.admissions.get(host) ?? []).some(
      ({ subject }) =>
        protectedUsers.has(subject!.user) &&
        this.users.expulsionOf(subject!) === undefined &&
        subject!.device!.key !== act.subject?.device?.key,
    )
  }
}
