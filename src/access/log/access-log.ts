// One node's copy of the access log, and what follows from it. It does no I/O: membership/log-store.ts saves it, and
// log-exchange.ts exchanges it with other nodes.

import { TooLargeError } from '../../errors.ts'
import { toHex } from '../../ring/hash.ts'
import { MAX_LINKS, type Chain } from '../chain.ts'
import type { Users } from './admins.ts'
import { judgeOwnExpulsions, type ExpelledDevices } from './own-devices.ts'
import { LogRoom } from './room.ts'
import { actorOf, Roster } from './roster.ts'
import { restsOnOldToken, SpaceStatus, type Owners } from './space-status.ts'
import type { Statement } from './statement.ts'

/** The topic of the statements that make the roster. Any other topic is `INVITES`, or the key of a user or a space. */
export const RING = 'ring'
export const INVITES = 'invites'

/** Statuses are cheap to make again, and a host sees the records of every space. */
const REMEMBERED_STATUSES = 4096

export interface LogSettings {
  /** The ring's id, as hex. */
  ring: string
  /** The start of the id of the ring's claim, if this node's invite names one. No other claim then stands. */
  claim: string | undefined
  /** Anyone may join an open ring, so it has no roster. */
  open: boolean
}

export interface AddOptions {
  /** When this node first saw each statement. */
  seenAtMs: (statement: Statement) => number
  /** They come from this node's disk, and are kept whether or not they stand. */
  saved?: boolean
  /** Limits what is taken from a sender who may not add everything. */
  only?: (statement: Statement) => boolean
  fromGuest?: boolean
}

export class AccessLog implements Users, Owners {
  /** Counts the changes. */
  version = 0
  /** Until there is one, no version has to be checked against the log when it is read. */
  hasCutoffs = false
  private readonly all = new Map<string, { statement: Statement; seenAtMs: number; order: number }>()
  private readonly topics = new Map<string, Statement[]>()
  private readonly room = new LogRoom()
  private added = 0
  private readonly listeners = new Set<(added: Statement[]) => void>()
  private cachedRoster: Roster | undefined
  private readonly devices = new Map<string, ExpelledDevices>()
  private readonly statuses = new Map<string, SpaceStatus>()

  constructor(readonly settings: LogSettings) {}

  get roster(): Roster {
    return (this.cachedRoster ??= new Roster(
      this.settings.open ? undefined : this.successionOf(this.settings.ring),
      this.about(RING).filter(({ kind }) => kind !== 'succession'),
      this,
    ))
  }

  space(id: string): SpaceStatus {
    let status = this.statuses.get(id)
    if (status === undefined) {
      const standing = this.about(id).filter((statement) => isAboutSpace(statement) && this.stands(statement))
      if (this.statuses.size >= REMEMBERED_STATUSES) this.statuses.clear()
      this.statuses.set(id, (status = new SpaceStatus(id, standing, this)))
    }
    return status
  }

  /** The statements of a topic, whether or not they stand, in the order in which this node took them in. */
  about(topic: string): readonly Statement[] {
    return this.topics.get(topic) ?? []
  }

  get(id: string): Statement | undefined {
    return this.all.get(id)?.statement
  }

  seenAtMs({ id }: Statement): number {
    return this.all.get(id)!.seenAtMs
  }

  /** Calls back with the statements that each change has added. Returns a function that ends that. */
  onChange(listener: (added: Statement[]) => void): () => void {
    this.listeners.add(listener)
    return () => this.listeners.delete(listener)
  }

  /** Takes in those of the statements that stand beside what is here already, and returns them. */
  add(statements: Statement[], { seenAtMs, saved = false, only, fromGuest = false }: AddOptions): Statement[] {
    const fresh: Statement[] = []
    const rosterBefore = this.cachedRoster
    let roster: Roster | undefined
    for (const statement of statements) {
      if (this.all.has(statement.id)) continue
      if (!saved && this.room.refusalOf(statement, fromGuest, () => (roster ??= this.roster)) !== undefined) continue
      this.insert(statement, seenAtMs(statement))
      fresh.push(statement)
    }
    const refused = new Set(saved ? [] : fresh.filter((each) => !this.stands(each) || only?.(each) === false))
    for (const statement of refused) this.remove(statement)
    const taken = fresh.filter((statement) => !refused.has(statement))
    if (taken.length === 0) {
      this.cachedRoster = rosterBefore
      return []
    }
    this.version++
    for (const listener of this.listeners) listener(taken)
    return taken
  }

  checkRoomFor(statement: Statement, fromGuest = false): void {
    const refusal = this.all.has(statement.id)
      ? undefined
      : this.room.refusalOf(statement, fromGuest, () => this.roster)
    if (refusal !== undefined) throw new TooLargeError(refusal)
  }

  stands(statement: Statement): boolean {
    const { kind, signer, id } = statement
    const { ring, open } = this.settings
    if (kind === 'succession') {
      const [from, to] = signer.users
      return from === ring ? this.roster.claim === statement : this.successorOf(from) === to
    }
    if (isAboutSpace(statement)) {
      if (restsOnOldToken(signer, this)) return false
      // An epoch stays, or what honest writers have sealed under it could not be read. A cutoff goes unless it is from
      // before the theft, since a thief could use one to hide data. A revocation stays until the owner has signed it
      // again, which it does as it cuts the signer off. Any sooner would let the token's holder back in, and any later a
      // thief could go on revoking tokens for ever.
      const expulsion = this.expulsionOf(signer)
      if (kind === 'epoch' || expulsion === undefined) return true
      return kind === 'revocation' ? !this.isCutOff(signer) : kind === 'cutoff' && expulsion.keeps.has(id)
    }
    if (kind === 'expulsion' && statement.subject !== undefined) return this.standsAmongOwn(statement)
    if (open) return false
    if (kind === 'invite') return this.roster.upholds(actorOf(signer), statement)
    if (kind === 'oldInvites') return signer.author.device === ring && this.roster.claim?.keeps.has(id) !== false
    return this.roster.includes(statement)
  }

  /**
   * The statements that stand about these topics, and about the users that those depend on, in the order in which they
   * were taken in. With no topics, it gives all that stand.
   */
  select(topics: string[]): Statement[] {
    if (topics.length === 0)
      return [...this.all.values()].map(({ statement }) => statement).filter((each) => this.stands(each))
    const [wanted, found] = [new Set(topics), new Set<Statement>()]
    for (const topic of wanted) {
      for (const statement of this.about(topic).filter((each) => this.stands(each))) {
        found.add(statement)
        const { signer, subject, body } = statement
        for (const user of [...signer.users, ...(subject?.users ?? [])]) wanted.add(user)
        if (body.appointment !== undefined) wanted.add(toHex(body.appointment))
      }
    }
    return [...found].sort((a, b) => this.all.get(a.id)!.order - this.all.get(b.id)!.order)
  }

  successorOf(user: string): string | undefined {
    return this.successionOf(user)?.signer.users[1]
  }

  lineage(user: string): string[] {
    const users = [user]
    for (let next; users.length < MAX_LINKS && (next = this.successorOf(users.at(-1)!)) && !users.includes(next);)
      users.push(next)
    return users
  }

  expulsionsOf({ user, device }: Chain): Statement[] {
    if (device === undefined) return []
    // The latest user comes first, as its word on what is kept is the one that counts. The keys before `user` in a chain
    // have no say: that of an old space is in all of its first write tokens.
    return this.lineage(user)
      .reverse()
      .flatMap((each) => this.expelledBy(each).against.get(device.key) ?? [])
  }

  expulsionOf(chain: Chain): Statement | undefined {
    return this.expulsionsOf(chain)[0]
  }

  expulsionsBy(user: string): Statement[] {
    return this.lineage(user).flatMap((each) => [...this.expelledBy(each).against.values()].map(([first]) => first!))
  }

  standsAmongOwn(expulsion: Statement): boolean {
    return this.expelledBy(expulsion.signer.user).standing.has(expulsion)
  }

  /** Whether an expelled device has been cut off in the space that its chain is about. */
  private isCutOff(chain: Chain): boolean {
    const expulsions = new Set(this.expulsionsOf(chain).map(({ id }) => id))
    return this.about(chain.space).some(
      (statement) => statement.body.cutoff?.keys.some((id) => expulsions.has(toHex(id))) && this.stands(statement),
    )
  }

  successionOf(user: string): Statement | undefined {
    const { ring, claim = '' } = this.settings
    return this.topics
      .get(user)
      ?.find(
        ({ kind, signer, id }) =>
          kind === 'succession' && signer.users[0] === user && (user !== ring || id.startsWith(claim)),
      )
  }

  private expelledBy(user: string): ExpelledDevices {
    const statements = this.topics.get(user)
    if (statements === undefined) return NO_DEVICES
    if (!this.devices.has(user))
      this.devices.set(user, judgeOwnExpulsions(statements.filter(({ kind }) => kind === 'expulsion')))
    return this.devices.get(user)!
  }

  private insert(statement: Statement, seenAtMs: number): void {
    this.all.set(statement.id, { statement, seenAtMs, order: this.added++ })
    this.room.count(statement, 1)
    this.hasCutoffs ||= statement.kind === 'cutoff'
    for (const topic of this.topicsOf(statement)) {
      if (!this.topics.has(topic)) this.topics.set(topic, [])
      this.topics.get(topic)!.push(statement)
    }
    this.forgetVerdicts(statement)
  }

  private remove(statement: Statement): void {
    this.all.delete(statement.id)
    this.room.count(statement, -1)
    for (const topic of this.topicsOf(statement)) {
      const statements = this.topics.get(topic)!
      statements.splice(statements.lastIndexOf(statement), 1)
      if (statements.length === 0) this.topics.delete(topic)
    }
    this.forgetVerdicts(statement)
  }

  private forgetVerdicts(statement: Statement): void {
    if (isAboutSpace(statement)) this.statuses.delete(statement.signer.space)
    else if (statement.kind !== 'invite' && statement.kind !== 'oldInvites') this.cachedRoster = undefined
    if (statement.kind !== 'expulsion' && statement.kind !== 'succession') return
    this.devices.clear()
    this.statuses.clear()
  }

  private topicsOf(statement: Statement): string[] {
    const { kind, signer, subject, body } = statement
    if (isAboutSpace(statement)) return [signer.space]
    if (kind === 'succession')
      return signer.users[0] === this.settings.ring ? [signer.users[0], RING] : [signer.users[0]]
    if (kind === 'invite') return [INVITES, inviteTopic(toHex(body.invite!.id))]
    if (kind === 'oldInvites') return [INVITES, ...body.oldInvites!.listings.map(({ id }) => inviteTopic(toHex(id)))]
    if (kind !== 'expulsion' || subject === undefined) return [RING]
    return body.expulsion!.hosts.length === 0 ? [signer.user] : [signer.user, RING]
  }
}

const NO_DEVICES: ExpelledDevices = { standing: new Set(), against: new Map() }

/** The topic of the statements that list or revoke one invite. */
export function inviteTopic(id: string): string {
  return `invite ${id}`
}

export function isAboutSpace({ kind }: Statement): boolean {
  return kind === 'revocation' || kind === 'cutoff' || kind === 'epoch' || kind === 'removal'
}
