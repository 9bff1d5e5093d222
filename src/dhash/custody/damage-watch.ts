import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { UnavailableError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import type { Key, MetaStore } from '../../storage/engine.ts'
import { KeyedQueue } from '../../time/keyed-queue.ts'
import { Routine } from '../../time/routine.ts'
import { find } from '../client/read.ts'
import { idOf } from '../entry.ts'
import type { Parts } from '../parts.ts'
import { unasked } from './counted-hosts.ts'
import { MAX_WATCHED_KEYS } from './limits.ts'
import type { LossBook } from './loss-book.ts'
import { OPEN, roughly } from './loss-list.ts'

const SAVED_KEYS = 'damaged'

/** Follows up each damaged copy that this host has dropped. If it turns out that no host has another, that is a loss. */
export class DamageWatch {
  readonly routine: Routine
  private readonly keys = new Set<Key>()
  private readonly queue = new KeyedQueue()

  constructor(
    private readonly parts: Parts,
    private readonly book: LossBook,
    private readonly store: MetaStore,
  ) {
    this.routine = new Routine(parts, { everyMs: Infinity, gatherMs: SECOND_MS / 10, run: () => this.run() })
    parts.ring.onChange(() => this.keys.size > 0 && this.routine.wake())
  }

  /** Some damaged entry has been neither found elsewhere nor listed as lost. */
  get undecided(): boolean {
    return this.keys.size > 0
  }

  async load(): Promise<void> {
    const saved = toString((await this.store.getMeta(SAVED_KEYS)) ?? new Uint8Array(0))
    for (const key of saved.split(' ')) if (key !== '') this.keys.add(key)
    if (this.undecided) this.routine.wake()
  }

  erase(): Promise<void> {
    this.keys.clear()
    return this.save()
  }

  /** Await it before the copy is dropped. After that, the saved key is all that shows that the entry ever existed. */
  async note(key: Key): Promise<void> {
    if (this.keys.size >= MAX_WATCHED_KEYS) return
    this.keys.add(key)
    this.routine.wake()
    await this.save()
  }

  private async run(): Promise<'again' | void> {
    // Until this host has settled again, it is still dropping the copy, or cannot take part in a proof of absence.
    if (!this.undecided || this.parts.ring.self?.phase !== 'settled') return
    const before = this.keys.size
    for (const key of this.keys) {
      try {
        if ((await find(this.parts, key, { what: 'a damaged entry' })) === undefined) await this.list(key)
        this.keys.delete(key)
      } catch (error) {
        if (!(error instanceof UnavailableError)) throw error
      }
    }
    if (!this.undecided || this.keys.size !== before) await this.save()
    if (this.undecided) return 'again'
  }

  /** A host whose disk is full still has the keys in memory. */
  private save(): Promise<void> {
    return this.queue
      .run('save', () => this.store.setMeta(SAVED_KEYS, fromString([...this.keys].join(' '))))
      .catch(this.parts.onError)
  }

  /** Lists a damaged entry as lost. A failing disk damages many, so they share one loss for as long as that is open. */
  private list(key: Key): Promise<void> {
    const { ring, clock } = this.parts
    const { host } = ring.self!
    const open = this.book.list.open().find(({ damaged, copySet }) => damaged && copySet!.whole[0]?.host === host)
    return this.book.learn([
      {
        id: open?.id ?? toHex(sha256(host, key, `${clock.random()}`)).slice(0, 16),
        state: OPEN,
        foundAtMs: Math.max(0, Math.floor(clock.wallMs())),
        copySet: { whole: [{ ...unasked(host), wiped: true }], partial: [], partialCopies: 0 },
        arcs: [roughly({ after: idOf(key), through: idOf(key) })],
        damaged: true,
        missed: false,
      },
    ])
  }
}
