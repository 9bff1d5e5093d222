import type { Replicator } from '../dhash/host/replicator.ts'
import { DEFAULT_TRASH_MS } from '../limits.ts'
import * as answering from '../net/inbound.ts'
import { Reclaimer } from './reclaimer.ts'
import type { Key } from '../storage/engine.ts'
import type { RingstoreInit } from '../service/api.ts'
import { serveGreetings } from '../membership/greeting.ts'
import { InviteBook } from '../membership/invite-book.ts'
import { reportChanges, reportLosses } from './notices.ts'
import { INVITE_ACCOUNT, REPORT, USAGE, USAGE_ROWS } from './report-methods.ts'
import type { ReportReply } from './pb/operate.ts'
import { RingPolicy } from './ring-policy.ts'
import type { Session } from '../service/session.ts'
import { serveTrash } from './trash-method.ts'
import { conditionOf } from '../operate/status.ts'

export { useWebRtc } from '../reach/use-webrtc.ts'
export { vetter } from '../membership/vetting.ts'

/** All that a member does besides what a client does. A page that is a client never loads it. */
export class MemberRole {
  readonly reclaimer: Reclaimer
  readonly replicator: Replicator
  /** An open ring has none, as nobody can be shut out of it. */
  readonly invites: InviteBook | undefined
  private shared: Uint8Array = new Uint8Array(0)

  constructor(
    private readonly session: Session,
    { trashMs = DEFAULT_TRASH_MS, capacityBytes, bandwidthBytesPerSecond }: RingstoreInit,
  ) {
    const { chord, clock, dhash, engine, keyring, rpc, say, onError } = session
    const policy = new RingPolicy({
      keyring,
      self: () => chord.self!,
      shared: () => this.shared,
      onOverQuota: (account) => this.reclaimer.freeQuotaOf(account),
    })
    const onDamage = (key?: Key): void => {
      // The engine tells of a damaged index itself.
      if (key !== undefined) say('A damaged copy was found on this disk. It is being fetched again.')
    }
    this.reclaimer = new Reclaimer(dhash, { engine, policy, onDamage, trashMs, capacityBytes, bandwidthBytesPerSecond })
    this.replicator = this.reclaimer.replicator
    if (!keyring.open) {
      const book = new InviteBook({ clock, onError }, chord, engine, ({ id }) =>
        say(`The invite ${id} has been revoked.`),
      )
      rpc.isRevoked = (id) => book.isRevoked(id)
      this.invites = book
    }

    reportLosses(this.replicator.custody.book, say)
    serveGreetings(session)
    serveTrash(dhash, engine)
    chord.handle(REPORT, (_, { role }) => this.report(role === 'member'))
    chord.handle(USAGE, async (_, { invite }) => {
      // A writer learns only what its own invite has stored.
      const prefixes = invite === undefined ? ['s:', INVITE_ACCOUNT] : [INVITE_ACCOUNT + invite]
      const totals = await Promise.all(prefixes.map((prefix) => engine.totals(prefix, USAGE_ROWS)))
      return { accounts: totals.flat().map(({ account, bytes }) => ({ name: account, bytes })) }
    })
  }

  /** Call it before the host answers anyone, and again once it has the ring key. */
  async prepare(): Promise<void> {
    await this.invites?.load()
    if (this.session.keyring.seed !== undefined) this.shared = (await this.session.sharedKeys()).publicKey
  }

  listen(): Promise<void> {
    return this.session.rpc.listen(answering)
  }

  async start(): Promise<void> {
    const { chord, signal, say } = this.session
    await this.reclaimer.start()
    // A host that is forgotten before the saved records are read would pass for one that was gone already.
    await this.replicator.custody.load().catch(this.replicator.parts.onError)
    signal.throwIfAborted()
    this.invites?.routine.start()
    reportChanges(chord, say)
  }

  stop(): void {
    this.invites?.routine.stop()
    this.reclaimer.stop()
  }

  private async report(toMember: boolean): Promise<ReportReply> {
    const { sync, handoff, custody, parts, repairedBytes } = this.replicator
    await custody.lossesListed()
    const condition = conditionOf(this.session)
    const { room, engine } = parts.holdings
    return {
      ...condition,
      // An error can name files and hosts' addresses.
      lastError: toMember ? condition.lastError : undefined,
      lossDigest: custody.book.list.digest,
      entries: engine.entryCount,
      storedBytes: engine.storedBytes,
      roomBytes: room.stated,
      missingEntries: await sync.missingEntries(),
      surplusEntries: await handoff.surplusEntries(),
      synced: this.replicator.synced,
      reach: this.session.reach.status().state,
      repairedBytes,
    }
  }
}
