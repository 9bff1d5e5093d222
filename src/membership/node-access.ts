import type { Identity } from '../access/identity.ts'
import { AccessLog, isAboutSpace, RING, type LogSettings } from '../access/log/access-log.ts'
import type { HostProofs, Statement } from '../access/log/statement.ts'
import type { Chord, ChordInit } from '../chord/chord.ts'
import { SECOND_MS } from '../limits.ts'
import type { Rpc } from '../net/rpc.ts'
import type { Authority } from '../records/authority.ts'
import type { Host, MemberRecords } from '../ring/member.ts'
import type { MetaStore } from '../storage/engine.ts'
import type { Surroundings } from '../time/routine.ts'
import type { AdmissionParts } from './admission.ts'
import { Doorkeeper } from './doorkeeper.ts'
import { LogExchange } from './log-exchange.ts'
import { LogStore } from './log-store.ts'

/** A client that is in use asks this often who has been expelled. Until it knows, honest hosts steer it past them. */
const ROSTER_LEASE_MS = 5 * SECOND_MS

export interface AccessInit extends Surroundings {
  settings: LogSettings
  self: Host
  identity: () => Identity
  proofs: HostProofs
  ownInvite?: AdmissionParts['ownInvite']
  /** Only a member has one. */
  store: MetaStore | undefined
  chord: () => Chord
  sharedSpace: () => string | undefined
  /** The number of copies that the ring was founded with. */
  foundingReplicas: number
}

/** A node's access log, with the parts that keep it current and hold the node to it. The simulator builds the same. */
export class NodeAccess implements AdmissionParts {
  readonly log: AccessLog
  readonly exchange: LogExchange
  readonly doorkeeper: Doorkeeper
  readonly authority: Authority
  readonly proofs: HostProofs
  readonly self: Host
  readonly ownInvite: string | undefined
  readonly identity: () => Identity
  private readonly store: LogStore | undefined

  constructor(private readonly init: AccessInit) {
    const log = (this.log = new AccessLog(init.settings))
    this.proofs = init.proofs
    this.self = init.self
    this.ownInvite = init.ownInvite
    this.identity = init.identity
    this.store = init.store && new LogStore(log, init.store)
    this.exchange = new LogExchange({ ...init, log, store: this.store })
    this.doorkeeper = new Doorkeeper(this.exchange, init.self, init.clock)
    const learnAbout: Authority['learnAbout'] = (space, root) => this.exchange.learnAfresh([space, root])
    this.authority = { log, sharedSpace: init.sharedSpace, learnAbout }
  }

  /** What Chord has to be given, so that it deals only with hosts on the roster. */
  forChord(rpc: Rpc, records: MemberRecords): Pick<ChordInit, 'rpc' | 'memberRecords' | 'isOnRoster' | 'isStranger'> {
    const { doorkeeper } = this
    const isOnRoster = (host: Host): boolean => doorkeeper.standingOf(host) === 'member'
    const isStranger = (host: Host, cutOff: boolean): boolean => doorkeeper.isStranger(host, cutOff)
    return { rpc: doorkeeper.guard(rpc), memberRecords: doorkeeper.watchRecords(records), isOnRoster, isStranger }
  }

  /** Call it before the node calls or answers anyone. */
  async load(): Promise<void> {
    await this.store?.load()
    await this.applyReplicas()
    this.log.onChange((added) => {
      if (!added.some(mayChangeRoster)) return
      this.applyRoster()
      this.applyReplicas().catch(this.init.onError)
    })
  }

  /** A node that has heard of no change may only be behind, and must not tell the ring that there is none. */
  private async applyReplicas(): Promise<void> {
    const { log, init } = this
    if (log.about(RING).some(({ kind }) => kind === 'replicas'))
      await init.chord().ownStatus.setWantedReplicas(log.roster.replicas(init.foundingReplicas))
  }

  /** Writes off the hosts that are off the roster, and takes in those that have come onto it. */
  applyRoster(): void {
    const { doorkeeper } = this
    const { view } = this.init.chord()
    // The expulsion of this host may be a thief's, and be overruled. Until then it changes nothing, and keeps its data.
    if (this.exchange.isMember && doorkeeper.isOut(this.self)) return
    for (const known of [...view.table.hosts(), ...view.table.goneHosts()]) {
      if (known.standing !== 'forgotten' && doorkeeper.isOut(known.member.host))
        view.writeOff(known, 'forgotten', false)
    }
    view.learnWaiting()
  }

  /** Calls back with a warning when this node hears that its own user has been purged. */
  onOwnPurge(listener: (warning: string) => void): void {
    let told = false
    this.log.onChange((added) => {
      if (!added.some(mayChangeRoster)) return
      const warning = this.exchange.purges.warningFor(this.identity().user)
      if (warning !== undefined && !told) listener(warning)
      told = warning !== undefined
    })
  }

  /** Call it when a client is used. It gives a promise only if the client has yet to hear who is on the roster. */
  followRoster(): Promise<void> | undefined {
    return this.log.settings.open ? undefined : this.exchange.learnAbout([RING], ROSTER_LEASE_MS)
  }
}

export function mayChangeRoster(statement: Statement): boolean {
  return !isAboutSpace(statement) && statement.kind !== 'invite'
}
