// Holds every call, in and out, to the roster. A credential shows only that a peer once had an invite or the ring key.

import QuickLRU from 'quick-lru'
import { RING } from '../access/log/access-log.ts'
import type { HostStanding } from '../access/log/roster.ts'
import { NotAuthorizedError } from '../errors.ts'
import { MAX_LIST_HOSTS, MEMBER_CACHE_HOSTS, MINUTE_MS, SECOND_MS } from '../limits.ts'
import { UnreachableError, type Caller, type CallerChecks, type Method, type Rpc } from '../net/rpc.ts'
import type { Host, Member, MemberRecords } from '../ring/member.ts'
import type { Clock } from '../time/clock.ts'
import { checkInvite, isMakerKnown } from './invite-book.ts'
import type { LogExchange } from './log-exchange.ts'
import { READ_LOG, WRITE_LOG } from './log-methods.ts'

/** How soon other hosts are asked again about one that is not on the roster. Gossip repeats its record. */
const ASK_AGAIN_MS = 10 * SECOND_MS
/** Members compare their logs twice in this time, so an admission that has not come by then is not on its way. */
const ADMISSION_DUE_MS = MINUTE_MS

const REFUSALS: Record<Exclude<HostStanding, 'member'>, string> = {
  expelled:
    'This node has been expelled from the ring. If a thief did that, expel the thief from here, with the recovery secret. ' +
    'To use this machine again, join with a new data folder and a new invite, and recover your secret there. ' +
    'Make sure that you have that secret before you delete this folder.',
  void: 'This node is off the roster, since the member that let it in has been expelled. Start it with a new invite.',
  unknown: "This node is not on the ring's roster. Start it with a new invite.",
}

export class Doorkeeper implements CallerChecks {
  /** Why a host has last refused this member, unless one has answered it since. */
  refusal: NotAuthorizedError | undefined
  private readonly askedAt = new QuickLRU<Host, number>({ maxSize: MEMBER_CACHE_HOSTS })
  private readonly unknownSince = new QuickLRU<Host, number>({ maxSize: MEMBER_CACHE_HOSTS })
  /** For each host, what has been shown to it since the log last changed. */
  private readonly shown = new QuickLRU<string, { version: number; done: Promise<unknown> }>({
    maxSize: MAX_LIST_HOSTS,
  })

  constructor(
    private readonly exchange: LogExchange,
    private readonly self: Host,
    private readonly clock: Clock,
  ) {}

  standingOf(host: Host): HostStanding {
    return this.lacksRoster ? 'unknown' : this.exchange.log.roster.standingOf(host)
  }

  /** The invite says that the ring has been claimed, so a log without that claim has yet to be fetched. */
  private get lacksRoster(): boolean {
    const { roster, settings } = this.exchange.log
    return settings.claim !== undefined && roster.claim === undefined
  }

  /** As far as this node has heard. */
  get isUnclaimed(): boolean {
    const { roster, settings } = this.exchange.log
    return settings.claim === undefined && roster.claim === undefined
  }

  /** Whether the log says that the host is out. Of an unknown one it says nothing yet. */
  isOut(host: Host): boolean {
    const standing = this.standingOf(host)
    return standing === 'expelled' || standing === 'void'
  }

  /** Whether a host is out, or has stayed unknown for too long while this member was in touch with the ring. */
  isStranger(host: Host, cutOff: boolean): boolean {
    if (cutOff || this.standingOf(host) !== 'unknown') {
      this.unknownSince.delete(host)
      return this.isOut(host)
    }
    if (!this.unknownSince.has(host)) this.unknownSince.set(host, this.clock.now())
    return this.clock.now() - this.unknownSince.get(host)! > ADMISSION_DUE_MS
  }

  /** Why this member is off the roster, by its own log or by what hosts have told it. */
  get ownTrouble(): string | undefined {
    const standing = this.standingOf(this.self)
    const isOut = this.exchange.isMember && (standing === 'expelled' || standing === 'void')
    return isOut ? REFUSALS[standing] : this.refusal?.message
  }

  async admit(caller: Caller): Promise<void> {
    if (caller.invite === undefined) return
    // A host that was wiped has no log until it has joined again, and must not call a good invite bad.
    if (this.standingOf(this.self) === 'unknown') throw new UnreachableError('has not joined the ring yet')
    if (!isMakerKnown(this.exchange.log, caller.maker)) await this.exchange.follow([])
    checkInvite(this.exchange.log, caller)
  }

  check(caller: Caller, method: object): void {
    if (caller.invite !== undefined) checkInvite(this.exchange.log, caller)
    // Statements are signed, so they can be taken from anyone who has the ring key.
    if (method === WRITE_LOG) return
    const standing = caller.invite === undefined ? this.standingOf(caller.host) : 'member'
    // A host that is out is told why, so that it stops serving.
    if (method === READ_LOG && (standing === 'expelled' || standing === 'void')) return
    if (standing !== 'member') throw new NotAuthorizedError(REFUSALS[standing])
    if (this.isOut(this.self)) throw new UnreachableError('is off the roster')
  }

  /** Fails if this member knows that it is off the roster. Its own disk is then no part of the ring. */
  checkSelf(): void {
    if (this.exchange.isMember && this.isOut(this.self)) throw new NotAuthorizedError(this.ownTrouble)
  }

  /** The same calls, to hosts on the roster only. */
  guard(rpc: Rpc): Rpc {
    return {
      call: (to, method, request) => this.call(rpc, to, method, request),
      handle: (method, handler) => rpc.handle(method, handler),
      sinceFlowMs: rpc.sinceFlowMs?.bind(rpc),
      quietMs: rpc.quietMs?.bind(rpc),
      gaveWayTo: rpc.gaveWayTo?.bind(rpc),
    }
  }

  /** The same records. Opening that of a host which is new to this node also fetches its admission. */
  watchRecords(records: MemberRecords): MemberRecords {
    const open = async (encoded: Uint8Array[]): Promise<Member[]> => {
      const members = await records.open(encoded)
      const unknown = members.filter(({ host }) => host !== this.self && this.standingOf(host) === 'unknown')
      if (unknown.length > 0) await this.askAbout(unknown)
      return members
    }
    return { ...records, open }
  }

  private async call<Request, Reply>(
    rpc: Rpc,
    to: Member,
    method: Method<Request, Reply>,
    request: Request,
  ): Promise<Reply> {
    if (method === (WRITE_LOG as object)) return rpc.call(to, method, request)
    // It may still ask about the roster.
    if (method !== (READ_LOG as object)) this.checkSelf()
    if (method !== (READ_LOG as object) && this.standingOf(to.host) === 'unknown') await this.askAbout([to])
    // A client keeps no roster over a restart, and has none until some host answers.
    if (method !== (READ_LOG as object) && this.lacksRoster)
      throw new UnreachableError('could not be reached, nor could any other host')
    if (
      method === (READ_LOG as object)
        ? this.isOut(to.host) && !this.isOut(this.self)
        : this.standingOf(to.host) !== 'member'
    )
      throw new UnreachableError('is not on the roster')

    // A host that refuses a member may only have missed some news. It is shown the member's admission, and then the
    // whole roster.
    for (const what of ['admission', 'roster', undefined] as const) {
      try {
        const reply = await rpc.call(to, method, request)
        if (method !== (READ_LOG as object) && to.host !== this.self) this.refusal = undefined
        return reply
      } catch (error) {
        if (!(error instanceof NotAuthorizedError) || !Object.values(REFUSALS).includes(error.message)) throw error
        if (what === undefined) this.refusal = error
        else await this.show(to, what)
      }
    }
    const refusal = this.refusal!
    if (refusal.message !== REFUSALS.unknown && method !== (READ_LOG as object))
      await this.exchange.readFrom(to, [RING]).catch(() => undefined)
    throw refusal
  }

  private show(to: Member, what: 'admission' | 'roster'): Promise<unknown> {
    const { log } = this.exchange
    const name = `${what} ${to.host}`
    if (this.shown.get(name)?.version !== log.version) {
      const statements = what === 'roster' ? log.select([RING]) : log.roster.admissionsOf(this.self)
      const done = this.exchange.send(to, statements).catch((error: unknown) => {
        // If they did not arrive, they are shown again next time.
        if (!(error instanceof NotAuthorizedError)) this.shown.delete(name)
      })
      this.shown.set(name, { version: log.version, done })
    }
    return this.shown.get(name)!.done
  }

  private async askAbout(members: Member[]): Promise<void> {
    const now = this.clock.now()
    if (members.every(({ host }) => now < (this.askedAt.get(host) ?? -Infinity) + ASK_AGAIN_MS)) return
    await this.exchange.follow([RING]).catch(() => undefined)
    for (const { host } of members) this.askedAt.set(host, now)
  }
}
