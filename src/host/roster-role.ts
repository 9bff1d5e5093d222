import type { PrivateKey } from '@libp2p/interface'
import { startChain } from '../access/chain.ts'
import type { Keyring } from '../access/keyring.ts'
import { userOfPurge } from '../access/log/purges.ts'
import { signStatement, type Statement } from '../access/log/statement.ts'
import { Listings } from '../access/pb/authority.ts'
import type { Chord } from '../chord/chord.ts'
import type { Replicator } from '../dhash/host/replicator.ts'
import { admitSelf, signClaim } from '../membership/admission.ts'
import { LogServer } from '../membership/log-server.ts'
import { mayChangeRoster, type NodeAccess } from '../membership/node-access.ts'
import { OLD_INVITES } from '../membership/saved-keyring.ts'
import { toHex } from '../ring/hash.ts'
import { hostLabel, type Host } from '../ring/member.ts'
import type { MetaStore } from '../storage/engine.ts'
import type { Surroundings } from '../time/routine.ts'

export interface RosterRoleParts extends Surroundings {
  access: NodeAccess
  chord: Chord
  replicator: Pick<Replicator, 'reconsider'>
  say: (message: string) => void
}

/** What a member does for the access log: it serves it, keeps its own place in it, and acts on its changes. */
export class RosterRole {
  private readonly server: LogServer
  private out = new Set<Host>()
  private purged = new Set<string>()

  constructor(private readonly parts: RosterRoleParts) {
    this.server = new LogServer(parts, parts.chord, parts.access.exchange)
  }

  /** Makes this node's user the first admin of the ring that it is about to found. */
  async claimNewRing(ringKey: PrivateKey): Promise<void> {
    const { access } = this.parts
    if (access.log.settings.open || access.log.roster.claim !== undefined) return
    await admitSelf(access)
    await access.exchange.record([await signClaim(access, ringKey, [access.self])])
  }

  /** Moves the list of invites that format 1 kept into the log. Hosts that have the same list make the same statement. */
  async takeOldInvites(store: MetaStore, keyring: Keyring): Promise<void> {
    const saved = await store.getMeta(OLD_INVITES)
    if (saved === undefined || saved.length === 0) return
    const listings = Listings.decode(saved).listings.sort((a, b) => (toHex(a.id) < toHex(b.id) ? -1 : 1))
    const signer = { key: keyring.requireRingKey(), chain: startChain(keyring.ring.raw) }
    await this.parts.access.exchange.take([await signStatement(signer, 0, { oldInvites: { listings } })])
  }

  /** Call it once the host has joined. */
  async start(): Promise<void> {
    const { access } = this.parts
    this.out = this.hostsOut()
    this.purged = this.usersPurged()
    this.server.start()
    access.log.onChange((added) => this.react(added))
    // A purge can also come into force because a host leaves.
    this.parts.chord.onChange(() => this.tellOfPurges())
    await this.admitSelf()
  }

  /** Ties this host to its present user. A host that is off the roster cannot, and has said so already. */
  async admitSelf(): Promise<void> {
    await admitSelf(this.parts.access).catch(this.parts.onError)
  }

  stop(): void {
    this.server.routine.stop()
  }

  private react(added: Statement[]): void {
    const { access, replicator, say } = this.parts
    for (const { body } of added)
      if (body.invite?.revoked === true) say(`The invite ${toHex(body.invite.id)} has been revoked.`)
    // Sync has passed over what was cut off, or what a version that is now cut off had replaced.
    if (added.some(({ kind }) => kind === 'cutoff' || kind === 'expulsion')) replicator.reconsider()
    if (!added.some(mayChangeRoster)) return
    this.tellOfPurges()

    const [before, now] = [this.out, (this.out = this.hostsOut())]
    for (const host of now) {
      if (before.has(host)) continue
      if (host === access.self) say(access.doorkeeper.ownTrouble!)
      else if (access.doorkeeper.standingOf(host) === 'expelled') say(`${this.describe(host)} has been expelled.`)
      else say(`${this.describe(host)} is off the roster, since the member that let it in has been expelled.`)
    }
    for (const host of before) if (!access.doorkeeper.isOut(host)) say(`${this.describe(host)} is on the roster again.`)
  }

  private tellOfPurges(): void {
    const { say } = this.parts
    const [before, now] = [this.purged, (this.purged = this.usersPurged())]
    for (const key of now)
      if (!before.has(key))
        say(
          `An admin has purged the user ${key}. Until the trash period is over, "purge --undo ${key}" takes that back.`,
        )
    for (const key of before) if (!now.has(key)) say(`The user ${key} is no longer purged.`)
  }

  private usersPurged(): Set<string> {
    return new Set(this.parts.access.exchange.purges.inForce().map((purge) => userOfPurge(purge).slice(0, 16)))
  }

  private hostsOut(): Set<Host> {
    const { access, chord } = this.parts
    const rows = [...chord.view.table.hosts(), ...chord.view.table.goneHosts()]
    return new Set(rows.map(({ member }) => member.host).filter((host) => access.doorkeeper.isOut(host)))
  }

  private describe(host: Host): string {
    return hostLabel(this.parts.chord.view.table.get(host)?.member ?? { host }, 'full')
  }
}
