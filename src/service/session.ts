import type { Logger, PeerId } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import { deriveKey } from '../access/cipher.ts'
import { createHostProofs } from '../access/host-proofs.ts'
import type { Keyring } from '../access/keyring.ts'
import { createMemberRecords } from '../access/member-records.ts'
import { keyFromSeed } from '../access/signatures.ts'
import { SpaceKeys } from '../access/space-keys.ts'
import { oldTokenOf } from '../access/space-token.ts'
import { BLOCK } from '../blocks/kind.ts'
import { Chord } from '../chord/chord.ts'
import { Timekeeper } from '../chord/timekeeper.ts'
import { DHash } from '../dhash/dhash.ts'
import type { Replicator } from '../dhash/host/replicator.ts'
import { createParts } from '../dhash/parts.ts'
import type { Placement } from '../dhash/placement.ts'
import { NotAuthorizedError } from '../errors.ts'
import type * as MemberModule from '../host/member-role.ts'
import {
  DEFAULT_POSITIONS,
  LEASE_MS,
  listLength,
  MEMBER_CACHE_HOSTS,
  REBALANCE_MS,
  SECOND_MS,
  STABILIZE_MS,
} from '../limits.ts'
import type { InviteBook } from '../membership/invite-book.ts'
import { Joiner } from '../membership/joiner.ts'
import { KeepAlive } from '../membership/keep-alive.ts'
import { NodeAccess } from '../membership/node-access.ts'
import { saveRingKey } from '../membership/saved-keyring.ts'
import { encodeAddresses } from '../net/addresses.ts'
import type { RingstoreComponents } from '../net/components.ts'
import { Libp2pRpc } from '../net/libp2p-rpc.ts'
import { BackgroundErrors } from '../operate/background-errors.ts'
import { conditionOf } from '../operate/status.ts'
import { Reach } from '../reach/reachability.ts'
import { createRecordKind } from '../records/kind.ts'
import type { RegisterHost } from '../registers/register-host.ts'
import { toHex } from '../ring/hash.ts'
import type { Host, Member } from '../ring/member.ts'
import type { User } from '../spaces/user.ts'
import type { Engine } from '../storage/engine.ts'
import { systemClock } from '../time/clock.ts'
import type { RingClock } from '../time/ring-clock.ts'
import { Routine, type Surroundings } from '../time/routine.ts'
import type { Arrival, RingstoreInit } from './api.ts'
import { nameOfNode } from './node-name.ts'

/** How long a stop waits for the last copies of writes that were already acknowledged. */
const FLUSH_MS = SECOND_MS

export interface SessionInit {
  components: RingstoreComponents
  init: RingstoreInit
  keyring: Keyring
  engine: Engine
  user: User
  /** Only a member has it. */
  memberModule: typeof MemberModule | undefined
}

/** The parts of a node wired together, from one start to the next stop. */
export class Session {
  readonly keyring: Keyring
  readonly engine: Engine
  readonly name: string | undefined
  readonly user: User
  readonly access: NodeAccess
  readonly rpc: Libp2pRpc
  readonly chord: Chord
  readonly dhash: DHash
  readonly placement: Placement
  /** A client has none of these four. */
  readonly memberRole: MemberModule.MemberRole | undefined
  readonly replicator: Replicator | undefined
  readonly registers: RegisterHost | undefined
  readonly inviteBook: InviteBook | undefined
  readonly reach: Reach
  readonly joiner: Joiner
  readonly say: (message: string) => void
  readonly errors = new BackgroundErrors(systemClock, (message) => this.say(message))
  readonly onError = (error: unknown): void => {
    this.log.error('%e', error)
    if (!this.signal.aborted) this.errors.note(error)
  }
  private readonly components: RingstoreComponents
  private readonly log: Logger
  private readonly surroundings: Surroundings
  private readonly time: Timekeeper
  private readonly stopping = new AbortController()
  private readonly keepAlive: KeepAlive
  private readonly routines: Record<'addresses' | 'reach' | 'seek', Routine>
  private shared: SpaceKeys | undefined
  private own: SpaceKeys | undefined

  constructor({ components, init, keyring, engine, user, memberModule }: SessionInit) {
    this.user = user
    this.components = components
    this.keyring = keyring
    this.engine = engine
    this.name = nameOfNode(init, { open: keyring.open, member: memberModule !== undefined })
    this.log = components.logger.forComponent('ringstore')
    const { onError } = this
    this.say = (message) => {
      this.log('%s', message)
      try {
        init.onNotice?.(message)
      } catch (error) {
        onError(error)
      }
    }

    const store = memberModule && engine
    this.time = new Timekeeper({ clock: systemClock, store, open: keyring.open, say: this.say, onError })
    const { clock } = this.time
    this.surroundings = { clock, onError }

    const ownAddresses = (): Uint8Array[] => encodeAddresses(this.addresses(), components.peerId.toString())
    const memberRecords = createMemberRecords(keyring, components.privateKey, ownAddresses)
    const { open, grant } = keyring
    const leaseMs = open ? LEASE_MS : undefined
    const { replicas, repairDelayMs } = keyring.settings
    this.rpc = new Libp2pRpc(components, keyring, memberRecords.host, (host) => this.memberOf(host))
    this.rpc.say = this.say
    this.rpc.wallMs = () => clock.wallMs()
    const access = (this.access = new NodeAccess({
      ...this.surroundings,
      settings: { ring: toHex(keyring.ring.raw), claim: grant.claim, open },
      self: memberRecords.host,
      ownInvite: keyring.founder ? undefined : grant.invite,
      identity: () => user.identity,
      proofs: createHostProofs(keyring, components.privateKey),
      store,
      chord: () => this.chord,
      sharedSpace: () => this.knownSharedKeys()?.id,
      foundingReplicas: replicas,
    }))
    this.chord = new Chord({
      ...this.surroundings,
      ...access.forChord(this.rpc, memberRecords),
      store: engine,
      addresses: ownAddresses,
      vet: open ? memberModule?.vetter(components.connectionManager, this.signal) : undefined,
      settings: {
        successors: listLength(replicas),
        cacheHosts: MEMBER_CACHE_HOSTS,
        stabilizeMs: STABILIZE_MS,
        positions: DEFAULT_POSITIONS,
        replicas,
        capacityBytes: Number.isFinite(init.capacityBytes) ? Math.floor(init.capacityBytes!) : undefined,
        // Names that differ only in case must be one zone, or copies would be spread over hosts that can fail together.
        zone: init.zone?.trim().normalize().toLowerCase(),
        name: this.name,
        open,
        rebalanceMs: REBALANCE_MS,
        selection: true,
        repairDelayMs: init.repairDelayMs ?? repairDelayMs,
      },
    })
    const dhashParts = createParts({
      ...this.surroundings,
      clock,
      ring: this.chord,
      peers: this.chord.peers,
      replicas,
      kinds: [BLOCK, createRecordKind(access.authority, leaseMs)],
      leaseMs,
      limited: open || grant.quotaBytes !== undefined,
      stopping: this.signal,
    })
    this.dhash = new DHash(dhashParts)
    this.placement = dhashParts.placement

    const { rpc, chord, dhash, say, signal } = this
    const sharedKeys = (): Promise<SpaceKeys> => this.sharedKeys()
    const condition = () => ({ ...conditionOf(this), reach: this.reach.status().state })
    const memberParts = { keyring, engine, rpc, chord, dhash, dhashParts, access, say, sharedKeys, condition }
    this.memberRole = memberModule && new memberModule.MemberRole(memberParts, init)
    this.replicator = this.memberRole?.storage.replicator
    this.registers = this.memberRole?.storage.registers
    this.inviteBook = this.memberRole?.invites
    this.joiner = new Joiner({ ...this.surroundings, components, keyring, rpc, chord, access, signal, say }, init)
    this.keepAlive = new KeepAlive(components.peerStore, this.rpc.ringName)
    this.reach = new Reach({
      ...this.surroundings,
      components,
      rpc: this.rpc,
      member: this.replicator !== undefined,
      open,
      signal: this.signal,
      memberOf: (host) => this.memberOf(host),
      onMove: () => this.routines.addresses.wake(),
      say: this.say,
    })
    this.routines = {
      reach: this.reach.routine,
      addresses: new Routine(this.surroundings, {
        everyMs: STABILIZE_MS,
        gatherMs: 100,
        run: () => this.chord.refreshAddresses(),
      }),
      seek: this.joiner.routine,
    }
    this.listenToLibp2p()
  }

  get signal(): AbortSignal {
    return this.stopping.signal
  }

  /** The ring's agreed time. */
  get clock(): RingClock {
    return this.time.clock
  }

  /** The keys of the shared space. Call it only after `arrive`, since a joining node gets them from a member. */
  async sharedKeys(): Promise<SpaceKeys> {
    const keys = this.knownSharedKeys()
    if (keys !== undefined) return keys
    throw new NotAuthorizedError(
      "A guest can only read the shared space's blocks, by their CIDs. For anything else, create a space of your own.",
    )
  }

  /**
   * The keys for pins that name no space. They are normally those of the shared space. In an open ring any stranger
   * could end the pins there, so each node uses a space of its own.
   */
  async pinKeys(): Promise<SpaceKeys> {
    if (!this.keyring.open) return this.sharedKeys()
    const { ring } = this.keyring.invite
    const seed = (): Uint8Array => deriveKey(this.components.privateKey.raw, 'own pins', ring)
    return (this.own ??= new SpaceKeys(oldTokenOf(ring, seed(), false), () => this.user.identity))
  }

  addresses(): Multiaddr[] {
    return this.reach.addresses()
  }

  memberOf(host: Host): Member | undefined {
    return this.chord.view.table.get(host)?.member
  }

  /**
   * Resumes, founds or joins the ring, and resolves once the node serves. `Joiner.join` says when a join gives up, and
   * what `discovers` means.
   */
  async arrive(discovers: boolean): Promise<Arrival> {
    const { chord, keyring } = this
    await this.access.load()
    this.access.onOwnPurge(this.say)
    await this.time.attach(chord)
    await this.memberRole?.prepare()
    await this.memberRole?.listen()
    let arrival: Arrival = 'resumed'
    if (!(await chord.resume())) {
      arrival = keyring.founder ? 'founded' : 'joined'
      if (arrival === 'founded') await this.memberRole!.roster.claimNewRing(keyring.requireRingKey())
      await (arrival === 'founded' ? chord.found() : this.joiner.join(discovers, (member) => this.enter(member)))
    }
    this.signal.throwIfAborted()
    this.access.applyRoster()
    this.time.start()
    await this.memberRole?.start()
    this.signal.throwIfAborted()
    for (const routine of Object.values(this.routines)) routine.start()
    chord.onChange(() => this.tagAdjacent())
    this.tagAdjacent()
    return arrival
  }

  async stop(reason: Error): Promise<void> {
    await this.dhash.flush(FLUSH_MS)
    this.stopping.abort(reason)
    for (const routine of Object.values(this.routines)) routine.stop()
    this.memberRole?.stop()
    await Promise.all([this.chord.stop(), this.time.stop()])
    await this.keepAlive.set([]).catch(this.surroundings.onError)
    await this.rpc.stop()
  }

  private knownSharedKeys(): SpaceKeys | undefined {
    const { sharedSeed } = this.keyring
    return (
      sharedSeed &&
      (this.shared ??= new SpaceKeys({ shared: keyFromSeed(sharedSeed).publicKey.raw }, () => this.user.identity))
    )
  }

  /** By now the member has greeted this node, and given it the ring key if it is due one. */
  private async enter(member: Member): Promise<void> {
    await saveRingKey(this.engine, this.keyring)
    if (this.memberRole === undefined) return this.chord.observe(member)
    await this.memberRole.prepare()
    await this.time.learnFrom(member)
    await this.chord.join(member)
  }

  private tagAdjacent(): void {
    if (this.signal.aborted) return
    const hosts = [...this.chord.view.neighbourhood.adjacent.keys()].map(({ member }) => member.host)
    this.keepAlive.set(hosts).catch(this.surroundings.onError)
    this.reach.routine.wake()
    if (this.chord.cutOff || this.replicator === undefined) this.routines.seek.wake()
  }

  private listenToLibp2p(): void {
    const { events } = this.components
    const onDisconnect = ({ detail }: CustomEvent<PeerId>): void => this.chord.suspect(detail.toString())
    const onMove = (): void => this.routines.addresses.wake()
    events.addEventListener('peer:disconnect', onDisconnect)
    events.addEventListener('self:peer:update', onMove)
    this.signal.addEventListener('abort', () => {
      events.removeEventListener('peer:disconnect', onDisconnect)
      events.removeEventListener('self:peer:update', onMove)
    })
  }
}
