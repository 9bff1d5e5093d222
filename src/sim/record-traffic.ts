import { UnavailableError } from '../errors.ts'
import { MINUTE_MS } from '../limits.ts'
import { Author, textOf } from '../records/author.ts'
import { AREAS, openRecord, recordKey } from '../records/kind.ts'
import { createRecords } from '../records/records.ts'
import type { Key } from '../storage/engine.ts'
import type { Machine, Process } from './machine.ts'
import type { World } from './world.ts'

/**
 * Users move on by one key after this many writes. Two keys are in use at a time, so that writes collide. A key is then
 * left alone, so that no later write covers up a version that was lost or came back.
 */
const WRITES_PER_KEY = 6
const TEXT = { codec: 'text' } as const

/** One write as its user knows it. It has no dots or contexts, so the checks share no mistake with the record code. */
interface Attempt {
  key: string
  /** Unique in the whole history. A deletion has no value. */
  value: string | undefined
  /** The values that the user had read, and meant to replace. */
  saw: string[]
  /**
   * Set for a blind put, which is one with no context. Such a put may replace any write that began before it ended.
   * This is the number of attempts that had begun by then.
   */
  blindUntil?: number
  /** How many copies the receipt named. It is unset until the write is acknowledged. */
  copies?: number
  /** How many copies of the record faults had destroyed before the write began. */
  destroyedBefore: number
  begunAt: number
}

/**
 * Reads, writes, deletes and watches a few records as users would. At the end, `check` compares what the ring has with
 * what the users were told.
 */
export class RecordTraffic {
  readonly attempts: Attempt[] = []
  /** The puts with no context that have not ended, and whether each one's process is still running. */
  private readonly blind = new Map<Attempt, () => boolean>()
  private readonly watchers: { process: Process; machine: Machine; key: string; last?: string }[] = []
  /** Only to work out where a key is stored. */
  private author: Author | undefined

  constructor(private readonly world: World) {}

  async use(machine: Machine): Promise<void> {
    const { timeline } = this.world
    const process = machine.process!
    const records = createRecords(process.withStore)
    const number = Math.floor(this.attempts.length / WRITES_PER_KEY) + timeline.between(0, 1)
    const key = `k${number}`
    const w = timeline.pick([undefined, undefined, undefined, 1])
    // A blind put may replace every earlier write to its key, so `check` cannot tell if one of those writes was lost
    // instead. Only every fourth key gets blind puts, which leaves the other keys fully checked.
    if (number % 4 === 3 && timeline.random() < 0.5) {
      const attempt = await this.begin(key, false, [])
      attempt.blindUntil = this.attempts.length
      this.blind.set(attempt, () => machine.process === process)
      await this.finish(attempt, () => records.put(key, attempt.value!, { w }), 0)
      this.blind.delete(attempt)
      return
    }
    const state = await records.get(key, TEXT).catch((error: unknown) => (this.world.onError(error), null))
    let saw = state?.versions.map(({ value }) => value) ?? []
    for (const value of saw) {
      if (!this.attempts.some((attempt) => attempt.value === value && attempt.key === key))
        this.world.violate(`${key} had a value that nobody wrote`)
    }
    if (state === undefined || state === null) {
      const attempt = await this.begin(key, false, saw)
      const merge = (values: string[]): string => ((attempt.saw = values), attempt.value!)
      await this.finish(attempt, () => records.update(key, merge, { ...TEXT, w }), 0)
      return
    }
    // A user may think for a while, and may then write several times from the contexts of its own receipts.
    await new Promise<void>((resolve) => process.clock.after(timeline.exponential(2000), resolve))
    for (let context: string | undefined = state.context; context !== undefined;) {
      const attempt = await this.begin(key, timeline.random() < 0.2, saw)
      const options: { context: string; w: number | undefined } = { context, w }
      const { value } = attempt
      context = await this.finish(
        attempt,
        () => (value === undefined ? records.delete(key, options) : records.put(key, value, options)),
        2,
      )
      saw = value === undefined ? [] : [value]
      if (timeline.random() < 0.7) return
    }
  }

  /** Starts a watch that lasts as long as the machine's process. */
  watch(machine: Machine): void {
    const watcher: (typeof this.watchers)[number] = {
      machine,
      process: machine.process!,
      key: `k${this.world.timeline.between(0, 15)}`,
    }
    this.watchers.push(watcher)
    const follow = async (): Promise<void> => {
      for await (const state of createRecords(watcher.process.withStore).watch(watcher.key, TEXT)) {
        watcher.last =
          state?.versions
            .map(({ value }) => value)
            .sort()
            .join() ?? ''
      }
    }
    follow().catch((error: unknown) => this.world.violate(`a watch ended: ${String(error)}`))
  }

  /**
   * Call it once the ring has converged. For each key it tests these promises:
   * - Every copy on disk has the versions that a reader gets.
   * - An acknowledged value is still there, unless a write that saw it, or a blind put, may have replaced it.
   * - A value that an acknowledged write replaced has not come back.
   * - Each watcher that is still running has ended on the final state.
   */
  async check(): Promise<void> {
    const { world } = this
    const reader = world.members()[0]!.process!
    for (const key of new Set([...this.attempts, ...this.watchers].map((each) => each.key))) {
      const stored = await this.keyOf(key)
      const { on, destroyed } = world.ledger.of(stored)
      const reading = createRecords(reader.withStore).get(key, TEXT)
      const final = (await world.timeline.finish(reading, MINUTE_MS))?.versions.map(({ value }) => value) ?? []
      for (const { host, drive } of world.machines.filter((machine) => on.has(machine.host))) {
        const held = openRecord((await drive.engine.head(stored))!.state).versions.flatMap(({ value }) =>
          value ? textOf(value) : [],
        )
        if (held.toSorted().join() !== final.toSorted().join())
          world.violate(`${host} has ${key} as [${held.join()}], and a reader gets [${final.join()}]`)
      }

      const attempts = this.attempts.filter((attempt) => attempt.key === key)
      const before = (blind: Attempt): (string | undefined)[] =>
        this.attempts.slice(0, blind.blindUntil ?? 0).flatMap((other) => (other === blind ? [] : other.value))
      const seen = new Set(attempts.flatMap((attempt) => [...attempt.saw, ...before(attempt)]))
      for (const { value, saw, copies = 0, destroyedBefore, begunAt } of attempts) {
        // Skip a write that failed, or one since which faults have destroyed as many copies as were acknowledged, or
        // as the ring has been told to keep.
        if (destroyed - destroyedBefore >= Math.min(copies, world.replicas.leastSince(begunAt))) continue
        if (value !== undefined && !final.includes(value) && !seen.has(value))
          world.violate(`${value} was acknowledged and has vanished`)
        for (const old of saw)
          if (final.includes(old)) world.violate(`${old} was replaced or deleted and has come back`)
      }
      // A watcher remembers each version that it has heard of. If a fault then destroys that version, the watcher
      // rightly differs from the ring. So watchers are checked only on records that never lost a copy.
      for (const { machine, process, last } of this.watchers.filter(
        (watcher) => watcher.key === key && destroyed === 0,
      )) {
        if (machine.process === process && this.canReachRing(process) && last !== final.toSorted().join()) {
          world.violate(`a watcher on ${machine.host} ended on [${last}], and ${key} is [${final.join()}]`)
        }
      }
    }
  }

  /**
   * Whether the process has the current address of some running host. If every host that it knew has moved or gone, it
   * cannot reach the ring until a person gives it an address, so its watcher is excused.
   */
  private canReachRing({ chord }: Process): boolean {
    return this.world
      .members()
      .some(({ host, address }) => chord.view.table.get(host)?.member.addresses[0]?.[0] === address)
  }

  private async keyOf(key: string): Promise<Key> {
    this.author ??= new Author(await this.world.spaceKeys(), (length) => new Uint8Array(length))
    return recordKey(this.author.address(AREAS.user, key).id)
  }

  private async begin(key: string, deleting: boolean, saw: string[]): Promise<Attempt> {
    const destroyedBefore = this.world.ledger.of(await this.keyOf(key)).destroyed
    const value = deleting ? undefined : `${key}/${this.attempts.length}`
    const attempt = { key, value, saw, destroyedBefore, begunAt: this.world.timeline.now() }
    this.attempts.push(attempt)
    for (const [blind, running] of this.blind) if (running()) blind.blindUntil = this.attempts.length
    return attempt
  }

  /** Returns the receipt's context, if the write or one of its retries was acknowledged. */
  private async finish(
    attempt: Attempt,
    write: () => Promise<{ context: string; copies: number }>,
    retries: number,
  ): Promise<string | undefined> {
    try {
      const { context, copies } = await write()
      attempt.copies = copies
      return context
    } catch (error) {
      this.world.onError(error)
      return error instanceof UnavailableError && retries > 0 ? this.finish(attempt, write, retries - 1) : undefined
    }
  }
}
