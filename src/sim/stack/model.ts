import type { Receipt } from '../../dhash/client/write.ts'
import type { World } from '../world.ts'
import type { Facts } from './facts.ts'
import { CLOCK_ERROR_MS } from './periods.ts'
import type { User } from './user.ts'

/** One write, as its user knows it. */
export interface Write {
  key: string
  user: User
  /** Unique in the whole history. A deletion has no value. */
  value: string | undefined
  /** The values that the user had read, and meant to replace. A blind write is meant to replace whatever is there. */
  saw: string[] | 'blind'
  /** When the read that gave `saw` began. It is unset if that read may have been stale. */
  currentReadAt?: number | undefined
  /** The earliest that the value's lifetime can end, by the simulator's clock and not by any machine's. */
  expiresAtMs: number
  begunAt: number
  endedAt: number
  /** What the user was told. A write that failed may have been stored all the same. */
  told: 'nothing' | 'degraded' | 'stored'
}

/** What a user is about to write. */
export interface Intent extends Pick<Write, 'key' | 'saw' | 'currentReadAt'> {
  deleting?: boolean
  ttlMs?: number | undefined
}

/** What a read returned, by key. An empty list means that the user was told that the key does not exist. */
export interface Answer {
  user: User
  askedAt: number
  values: Map<string, string[]>
  /**
   * What the answer promises about the writes that were acknowledged before the read began:
   * - `stale`: nothing, though each value must be one that somebody wrote.
   * - `current`: it reflects every write that was acknowledged without `degraded`.
   * - `final`: the ring has healed, so it reflects the degraded writes too.
   */
  claim: 'stale' | 'current' | 'final'
}

/** The ways in which the promises of records, tables and volumes differ. */
export interface ModelRules {
  /** When a fault last destroyed the only copy of data that this key may depend on, or `-Infinity` if none has. */
  lastLossAt(key: string): number
  /** Set for volumes. A write that finds a value which its user has not seen keeps that value as a conflict copy. */
  makesConflictCopies?: boolean
  /**
   * Set for tables. A degraded write may be on one host alone, and while that host is away no later write can read its
   * row. So a degraded blind write need not replace an earlier degraded write, even one by the same user.
   */
  degradedMayMiss?: boolean
}

/**
 * Records every write to a map (some records, a table or a volume) with what its user was told, and checks each answer
 * against those writes. A key can have several concurrent values. The model has no dots, contexts or quorums, so it
 * shares no mistake with the code that it checks.
 */
export class Model {
  /**
   * A user missed data that was acknowledged without `degraded`, and a fault that destroyed data excused it. The final
   * checks then demand that the hosts report a loss.
   */
  sawLoss = false
  readonly counts = { acknowledged: 0, degraded: 0, current: 0, stale: 0 }
  private readonly writes = new Map<string, Write[]>()
  private readonly byValue = new Map<string, Write>()
  private written = 0

  constructor(
    private readonly world: World,
    private readonly facts: Facts,
    readonly name: string,
    private readonly rules: ModelRules,
  ) {}

  keys(): string[] {
    return [...this.writes.keys()]
  }

  /** Records a write before it is sent, and gives it its unique value. */
  begin(user: User, { key, saw, currentReadAt, deleting, ttlMs = Infinity }: Intent): Write {
    const { timeline } = this.world
    const write: Write = {
      key,
      user,
      value: deleting === true ? undefined : `${this.name}#${++this.written}`,
      saw,
      currentReadAt,
      expiresAtMs: timeline.wallMs() + ttlMs,
      begunAt: timeline.now(),
      endedAt: Infinity,
      told: 'nothing',
    }
    this.writes.set(key, [...(this.writes.get(key) ?? []), write])
    if (write.value !== undefined) this.byValue.set(write.value, write)
    return write
  }

  /** Notes what the user is told of the call that makes these writes. */
  async recordOutcome(writes: Write[], call: Promise<Pick<Receipt, 'degraded'>>): Promise<void> {
    try {
      const { degraded } = await call
      for (const write of writes) write.told = degraded ? 'degraded' : 'stored'
      this.counts[degraded ? 'degraded' : 'acknowledged']++
    } finally {
      for (const write of writes) {
        write.endedAt = this.world.timeline.now()
        const over = write.saw === 'blind' ? '' : ` over [${write.saw.join(', ')}]`
        this.world.note(`  ${write.key} of ${this.name} gets ${describe(write)}${over}`)
      }
    }
  }

  /** Reports a violation for each key whose values break the promise that the answer makes. */
  checkAnswer(answer: Answer): void {
    this.counts[answer.claim === 'stale' ? 'stale' : 'current']++
    for (const [key, values] of answer.values) {
      const violation = this.violationIn(answer, key, values)
      if (violation === undefined) continue
      const asked = `${answer.user.name} asked at ${seconds(answer.askedAt)} for ${key} of ${this.name}`
      this.world.violate(`${violation}: ${asked}, and got [${values.join(', ')}]`)
    }
  }

  /**
   * Describes the first promise that these values of one key break, if they break any:
   * - Each value is one that somebody wrote.
   * - Each write that the answer must reflect is there, unless it was replaced or has expired.
   * - No value that such a write replaced is there.
   * - In a healed ring no value with a lifetime is left, since time has leapt past the end of every lifetime.
   */
  private violationIn({ claim, askedAt }: Answer, key: string, values: string[]): string | undefined {
    const writes = this.writes.get(key) ?? []
    const unwritten = values.find((value) => !writes.some((write) => write.value === value))
    if (unwritten !== undefined) return `nobody wrote ${unwritten}`
    if (claim === 'stale') return undefined
    const lastLossAt = this.rules.lastLossAt(key)
    const shown = writes.filter(({ value }) => values.includes(value!))
    const accountedFor = this.accountedFor(writes, shown)
    for (const write of writes) {
      if (write.endedAt >= askedAt || write.told === 'nothing') continue
      if (write.told === 'degraded' && claim !== 'final') continue
      const back = shown.find((old) => this.surelyReplaces(write, old))
      const missing = !accountedFor.has(write)
      if (back === undefined && !missing) continue
      // The answer is wrong, but a fault destroyed data after this write began. The fault may have taken this write, or
      // a later one that replaced it, so the answer is excused. A write that began after the last loss has no such
      // excuse.
      if (write.begunAt <= lastLossAt) {
        // A degraded or failed write may have been on one disk alone, and no host can be expected to report its loss.
        this.sawLoss ||= writes.every(({ told }) => told === 'stored')
        continue
      }
      if (back !== undefined) {
        const how = claim === 'final' ? 'has come back' : 'is passed off as current'
        return `a replaced value ${how}, after ${describe(write)}`
      }
      const how = claim === 'final' ? 'is lost' : 'is missing from an answer that is not marked stale'
      return `${write.expiresAtMs === Infinity ? 'a write' : 'a write with time left to live'} ${how}, ${describe(write)}`
    }
    const overdue = writes.find(
      (write) => claim === 'final' && write.expiresAtMs < Infinity && values.includes(write.value!),
    )
    return overdue && !this.facts.mostClocksWrong
      ? `a value has outlived its lifetime, ${describe(overdue)}`
      : undefined
  }

  /**
   * The writes of one key that an answer is consistent with: those that it shows, those that may have expired, the
   * deletions, which have no value to look for, and in turn every write that one of these may have replaced.
   */
  private accountedFor(writes: Write[], shown: Write[]): Set<Write> {
    const found = new Set([
      ...shown,
      ...writes.filter((write) => write.value === undefined || this.mayHaveExpired(write)),
    ])
    // A set's iterator also visits what is added on the way.
    for (const later of found) {
      const replaced =
        later.saw === 'blind'
          ? writes.filter((old) => !found.has(old) && this.mayReplaceBlindly(later, old))
          : later.saw.flatMap((value) => this.byValue.get(value) ?? [])
      for (const old of replaced) if (old.key === later.key) found.add(old)
    }
    return found
  }

  /** A lifetime may end `CLOCK_ERROR_MS` early, or at any time once most hosts' clocks have been wrong. */
  private mayHaveExpired({ expiresAtMs }: Write): boolean {
    if (expiresAtMs === Infinity) return false
    return this.facts.mostClocksWrong || this.world.timeline.wallMs() >= expiresAtMs - CLOCK_ERROR_MS
  }

  /**
   * Whether a blind write is allowed to have replaced `old`, which would excuse the absence of `old`. It may replace its
   * own user's earlier writes, and any write by another user that began before the blind write or its program ended.
   */
  private mayReplaceBlindly(later: Write, old: Write): boolean {
    if (later.user === old.user) return this.inOrder(old, later)
    return old.begunAt <= Math.min(later.endedAt, later.user.endedAt)
  }

  /**
   * Whether `later` must have replaced `old`, so that an answer which still has `old` is wrong. This is narrower than
   * what it may replace: where writes overlap, an answer passes with or without `old`. A blind write must replace its own
   * user's earlier acknowledged writes, and another user's write only if that ended first and neither was degraded.
   */
  private surelyReplaces(later: Write, old: Write): boolean {
    if (later.saw !== 'blind') return later.saw.includes(old.value!) && !this.mayHaveConflictCopy(later)
    if (later.told === 'degraded' && this.rules.degradedMayMiss === true && old.told === 'degraded') return false
    if (later.user === old.user && old.told !== 'nothing') return this.inOrder(old, later)
    return later.told === 'stored' && old.told === 'stored' && old.endedAt < later.begunAt
  }

  /**
   * Whether the value that `write` replaces may survive as a conflict copy. Any concurrent write to the key may have
   * made such a copy. Two writes count as concurrent unless one was acknowledged without `degraded` before the other's
   * user began an up-to-date read.
   */
  private mayHaveConflictCopy(write: Write): boolean {
    if (this.rules.makesConflictCopies !== true) return false
    const before = (first: Write, second: Write): boolean =>
      first.told === 'stored' && first.endedAt < (second.currentReadAt ?? -Infinity)
    return this.writes
      .get(write.key)!
      .some((other) => other !== write && !before(other, write) && !before(write, other))
  }

  private inOrder(first: Write, second: Write): boolean {
    const writes = this.writes.get(first.key)!
    return writes.indexOf(first) < writes.indexOf(second)
  }
}

function seconds(atMs: number): string {
  return `${(atMs / 1000).toFixed(3)} s`
}

function describe({ value, user, begunAt, endedAt, told }: Write): string {
  return `${value ?? 'a deletion'} by ${user.name} (${seconds(begunAt)} to ${seconds(endedAt)}, ${told})`
}
