import { equals } from 'uint8arrays/equals'
import { MAX_LIST_HOSTS } from '../limits.ts'
import { CLOCKWISE } from '../ring/circle.ts'
import { LAST_ID } from '../ring/id.ts'
import type { Member, Phase, PositionIndexes } from '../ring/member.ts'
import { statedBy, toState } from '../ring/replicas.ts'
import { FEATURES, PROTOCOL, supports } from '../ring/versions.ts'
import type { MetaStore } from '../storage/engine.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { Surroundings } from '../time/routine.ts'
import { SavedView } from './pb/chord.ts'
import type { ChordSettings } from './settings.ts'
import { encodeSightings, isLive, isWrittenOff, type Sighting } from './sighting.ts'
import type { RingView } from './view.ts'

const SAVED_VIEW = 'view'

/** Writes what a node resumes from. */
export function saveView(
  store: MetaStore,
  own: Partial<Omit<SavedView, 'sightings'>>,
  others: Iterable<Sighting>,
): Promise<void> {
  return store.setMeta(SAVED_VIEW, SavedView.encode({ ...own, sightings: encodeSightings(others) }))
}

/** Leaves nothing to resume from, so that the next start joins afresh. */
export function forgetView(store: MetaStore): Promise<void> {
  return store.setMeta(SAVED_VIEW, new Uint8Array(0))
}

/**
 * Signs this host's member record: its positions, addresses and phase. Each record has a higher number than the last,
 * and other nodes keep the highest. The record is saved with enough of the table to resume after a restart.
 */
export class OwnRecord {
  /** The newest record of this host that another node has shown. */
  newestReported: Member | undefined
  /** It was wiped or has lost a copy, and has not settled since. */
  damaged = false
  full = false
  /** The number of copies that this node has been told the ring is to keep. */
  toldReplicas: number | undefined
  /**
   * The number of this host's last record whose phase was not `settled`. If the host hears that an earlier record was
   * written off, it can ignore that: it has synced again since, or is doing so.
   */
  private doubtedAt = 0
  private readonly queue = new KeyedQueue()

  constructor(
    private readonly surroundings: Surroundings & {
      settings: Pick<ChordSettings, 'capacityBytes' | 'zone' | 'name' | 'features' | 'replicas'>
    },
    private readonly view: RingView,
    private readonly store: MetaStore,
    private readonly addresses: () => Uint8Array[],
  ) {}

  private get features(): readonly string[] {
    return this.surroundings.settings.features ?? FEATURES
  }

  /** Until it is told, a host keeps to its last record, and a client goes by a host's. */
  get wantedReplicas(): number {
    if (this.toldReplicas !== undefined) return this.toldReplicas
    const { self, table } = this.view
    const member = self ?? table.list(LAST_ID, CLOCKWISE).find(isLive)?.member
    return member?.replicas?.[0] ?? this.surroundings.settings.replicas
  }

  /** Loads what was saved, and says whether there was anything. */
  async restore(): Promise<boolean> {
    const bytes = await this.store.getMeta(SAVED_VIEW)
    if (bytes === undefined || bytes.length === 0) return false
    const { record, doubtedAt, damaged, sightings } = SavedView.decode(bytes)
    const [self] = await this.view.memberRecords.open(record === undefined ? [] : [record])
    this.doubtedAt = doubtedAt
    this.damaged = damaged
    if (self !== undefined) this.view.table.set(self, 'live')
    this.view.learn(await this.view.open(sightings), true)
    return true
  }

  save(): Promise<void> {
    return this.queue.run('own', () => this.write(this.view.self))
  }

  /**
   * Signs a new record with the phase that `next` picks, if it picks one. The first has to be given its positions. The
   * record goes on stating every number of copies that the last one did, unless it is given `formerReplicas`.
   */
  publish(
    next: (current: Member | undefined) => Phase | undefined,
    positionIndexes?: PositionIndexes,
    formerReplicas?: readonly number[],
  ): Promise<void> {
    return this.queue.run('own', async () => {
      const current = this.view.self
      const phase = next(current)
      if (phase === undefined) return
      // A wiped host has forgotten its last number, but must exceed it. Numbering by the clock usually does that. In
      // case the clock is behind, the number also exceeds any that other nodes have shown this host.
      const past = Math.max(current?.number ?? 0, this.newestReported?.number ?? 0)
      const number = Math.max(past + 1, Math.floor(this.surroundings.clock.wallMs()))
      // Keep the positions of the newest record, even if only other nodes remember that record. The ring looks for this
      // host's copies there.
      const newest = current !== undefined && current.number === past ? current : this.newestReported
      const founding = this.surroundings.settings.replicas
      const stated = newest === undefined ? [] : statedBy(newest, founding)
      const member = await this.view.memberRecords.sign({
        number,
        phase,
        addresses: this.addresses(),
        positionIndexes: positionIndexes ?? newest!.positionIndexes,
        capacityBytes: this.surroundings.settings.capacityBytes,
        zone: this.surroundings.settings.zone,
        name: this.surroundings.settings.name,
        full: this.full,
        features: this.features,
        replicas: toState(this.toldReplicas ?? stated[0] ?? founding, formerReplicas ?? stated, founding),
      })
      if (phase === 'settled') this.damaged = false
      else this.doubtedAt = number
      // Publish even if saving fails. A host with a full disk must still be able to tell the ring its state.
      await this.write(member).catch(this.surroundings.onError)
      this.view.table.set(member, 'live')
    })
  }

  /** Resolves once every record asked for so far is published. */
  published(): Promise<void> {
    return this.publish(() => undefined)
  }

  /** Publishes any change in what this host says of itself. */
  refresh(): Promise<void> {
    const { settings } = this.surroundings
    const same = (a: Uint8Array[], b: Uint8Array[]): boolean =>
      a.length === b.length && a.every((address) => b.some((other) => equals(address, other)))
    const outdated = ({
      addresses,
      capacityBytes,
      name,
      full = false,
      features = [],
      protocol = PROTOCOL,
    }: Member): boolean =>
      !same(addresses, this.addresses()) ||
      capacityBytes !== settings.capacityBytes ||
      name !== settings.name ||
      full !== this.full ||
      features.length !== this.features.length ||
      protocol !== PROTOCOL
    const moved = ({ zone, origin }: Member): boolean =>
      origin === undefined ? zone !== settings.zone : origin !== this.view.memberRecords.origin()
    return this.publish((current) => {
      if (current === undefined) return undefined
      // A new zone or origin changes which keys this host holds, and can displace other holders, just as a join does.
      if (moved(current)) return current.phase === 'settled' ? 'joining' : current.phase
      // After an upgrade, the host may understand a kind of entry that sync used to skip. It has to fetch those entries
      // before its "not found" can be believed, so it joins again.
      if (!this.features.every((feature) => supports(current, feature)))
        return current.phase === 'settled' ? 'joining' : current.phase
      const [wanted] = statedBy(current, settings.replicas)
      return outdated(current) || wanted !== this.wantedReplicas ? current.phase : undefined
    })
  }

  /** Marks this host as damaged. A settled host becomes `returning`, until it has synced again. */
  doubt(): Promise<void> {
    return this.publish((current) => {
      this.damaged = true
      return doubted(current)
    })
  }

  /**
   * Handles what another node says of this host. If the ring has written this host off, it may have missed writes. If
   * the ring has a record that this host does not remember signing, it has lost some of its disk. Either way it signs a
   * newer record, as `returning` if it was settled.
   */
  handleSighting(sighting: Sighting): void {
    const { member } = sighting
    if (member.number > (this.newestReported?.number ?? 0)) this.newestReported = member
    const needsNewRecord = (current: Member | undefined): boolean =>
      current !== undefined &&
      (member.number > current.number ||
        (member.number === current.number && member.recordTag !== current.recordTag) ||
        (isWrittenOff(sighting) && member.number >= this.doubtedAt))
    if (!needsNewRecord(this.view.self)) return
    this.publish((current) => (needsNewRecord(current) ? doubted(current) : undefined)).catch(this.surroundings.onError)
  }

  private write(self: Member | undefined): Promise<void> {
    if (self?.phase === 'left') return forgetView(this.store)
    const { table, neighbourhood, memberRecords } = this.view
    const others = table.hosts().filter(({ member }) => member.host !== memberRecords.host)
    const worthKeeping = new Set([
      ...(this.view.self === undefined ? others.slice(-MAX_LIST_HOSTS) : neighbourhood.hosts),
      // Gone hosts are saved too. Otherwise, after a restart, a peer with an old table could reintroduce them, and this
      // node would wait for hosts that are long gone.
      ...table.goneHosts().reverse(),
    ])
    return saveView(
      this.store,
      { record: self?.record, doubtedAt: this.doubtedAt, damaged: this.damaged },
      worthKeeping,
    )
  }
}

/** The phase to sign when this host may lack data that it should have. */
function doubted(current: Member | undefined): Phase | undefined {
  if (current === undefined || current.phase === 'left') return undefined
  return current.phase === 'settled' ? 'returning' : current.phase
}
