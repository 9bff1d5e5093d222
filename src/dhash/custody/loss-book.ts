import { WHOLE_RING } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import type { MetaStore } from '../../storage/engine.ts'
import { sample } from '../../time/clock.ts'
import { KeyedQueue } from '../../time/keyed-queue.ts'
import { Routine } from '../../time/routine.ts'
import type { Parts } from '../parts.ts'
import { LossEntries, type LossEntry } from '../pb/custody.ts'
import { LOSS_COMPARE_MS, LOSS_FANOUT } from './limits.ts'
import { ACKNOWLEDGED, LossList } from './loss-list.ts'
import { LOSSES } from './methods.ts'

const SAVED_LOSSES = 'losses'
const GATHER_MS = 100

/** Hears of the losses that are new to this host or in a new state, and of the ids of those that were open before. */
type Listener = (fresh: LossEntry[], wasOpen: ReadonlySet<string>) => void

/**
 * Saves the list of the ring's losses and gossips it, so that every member has all of it. The list is not kept in the
 * ring as records, since those could be in the very arc that was lost.
 */
export class LossBook {
  readonly routine: Routine
  readonly list = new LossList()
  private readonly listeners: Listener[] = []
  private readonly queue = new KeyedQueue()
  /** The list or the neighbours have changed, so others may be behind, or ahead. */
  private changed = true
  private savedDigest = 0

  constructor(
    private readonly parts: Pick<Parts, 'ring' | 'peers' | 'clock' | 'onError'>,
    private readonly store: MetaStore,
  ) {
    const { list } = this
    this.routine = new Routine(parts, { everyMs: LOSS_COMPARE_MS, gatherMs: GATHER_MS, run: () => this.spread() })
    parts.peers.handle(LOSSES, async ({ digest, entries }, { role }) => {
      if (role === 'member') await this.learn(entries)
      return { digest: list.digest, entries: digest === list.digest ? [] : list.entries() }
    })
    parts.ring.onChange(() => list.digest !== 0 && this.noteChange())
  }

  async load(): Promise<void> {
    const saved = LossEntries.decode((await this.store.getMeta(SAVED_LOSSES)) ?? new Uint8Array(0))
    this.list.merge(saved.entries)
    this.savedDigest = saved.digest
  }

  erase(): Promise<void> {
    return this.queue.run('save', () => this.store.setMeta(SAVED_LOSSES, new Uint8Array(0)))
  }

  onChange(listener: Listener): void {
    this.listeners.push(listener)
  }

  async learn(entries: LossEntry[]): Promise<void> {
    if (entries.length === 0) return
    const before = this.list.digest
    const wasOpen = new Set(this.list.open().map(({ id }) => id))
    const fresh = this.list.merge(entries)
    if (this.list.digest === before) return
    this.noteChange()
    if (fresh.length > 0) for (const listener of this.listeners) listener(fresh, wasOpen)
    await this.save()
  }

  /** Closes every open loss, and gives those. It resolves once some other hosts have been told, or have failed to answer. */
  async acknowledge(): Promise<LossEntry[]> {
    const closed = this.list.open().map((entry) => ({ ...entry, state: ACKNOWLEDGED }))
    await this.learn(closed)
    this.changed = true
    await this.spread()
    return closed
  }

  private noteChange(): void {
    this.changed = true
    this.routine.wake()
  }

  private async spread(): Promise<void> {
    const { ring, clock } = this.parts
    const { changed, list } = this
    this.changed = false
    // While there are no losses, nothing is sent. A host that knows of some tells those that do not.
    if (!changed && list.digest === 0) return
    const others = [...new Set(ring.hostsIn(WHOLE_RING).map(({ member }) => member))]
    await Promise.allSettled(sample(clock, others, changed ? LOSS_FANOUT : 1).map((other) => this.exchange(other)))
    await this.save()
  }

  private async exchange(other: Member): Promise<void> {
    const { list, parts } = this
    const theirs = await parts.peers.call(other, LOSSES, { digest: list.digest, entries: [] })
    await this.learn(theirs.entries)
    if (theirs.digest !== list.digest)
      await parts.peers.call(other, LOSSES, { digest: list.digest, entries: list.entries() })
  }

  /** A host whose disk is full still has the list in memory, and the others have it on theirs. */
  private save(): Promise<void> {
    return this.queue
      .run('save', async () => {
        const { digest } = this.list
        if (digest === this.savedDigest) return
        await this.store.setMeta(SAVED_LOSSES, LossEntries.encode({ digest, entries: this.list.entries() }))
        this.savedDigest = digest
      })
      .catch(this.parts.onError)
  }
}
