import type { Receipt } from '../../dhash/client/write.ts'
import type { World } from '../world.ts'
import type { Facts } from './facts.ts'
import { CLOCK_ERROR_MS } from './periods.ts'
import type { User } from './user.ts'

/** One write, as its user knows it. */
export interface Write {
  key: string
  user: User
  /** Unique in the whole history. A deletion has none. */
  value: string | undefined
  /** The values that the user had read, and meant to replace. A blind write is meant to replace whatever is there. */
  saw: string[] | 'blind'
  /** When the read began that those came from, if it was not marked stale. */
  provenAt?: number | undefined
  /** By true time, the earliest that its lifetime can end. */
  expiresAtMs: number
  begunAt: number
  endedAt: number
  /** What the user was told. A write that failed may have been stored all the same. */
  told: 'nothing' | 'degraded' | 'stored'
}

export interface Intent extends Pick<Write, 'key' | 'saw' | 'provenAt'> {
  deleting?: boolean
  ttlMs?: number | undefined
}

/** What a read gave for some keys. Those with no values were said not to exist. */
export interface Answer {
  user: User
  askedAt: number
  values: Map<string, string[]>
  /** `stale` promises nothing. `final` is a read of a healed ring, which must have the degraded writes too. */
  claim: 'stale' | 'current' | 'final'
}

export interface ModelRules {
  /** When a fault last destroyed every copy of something that this key's writes may rest on. */
  lastLossAt(key: string): number
  /** As in a volume, where a write that meets a value which its user has not seen keeps that as a conflict copy. */
  keepsUnseen?: boolean
  /** As in a table, where a degraded write may not have been able to read its own user's earlier, degraded one. */
  degradedMayMiss?: boolean
}

/**
 * What users were told about a map whose keys can have concurrent values: some records, a table or a volume. It has
 * no dots, contexts or quorums, so it shares no mistake with the code that it judges.
 */
export class Model {
  /** Some answer lacked a write that was acknowledged in full, and a fault had indeed destroyed data. */
  sawLoss = false
  readonly counts = { acknowledged: 0, degraded: 0, current: 0, stale: 0 }
  private readonly writes = new Map<string, Write[]>()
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

  begin(user: User, { key, saw, provenAt, deleting, ttlMs = Infinity }: Intent): Write {
    const { timeline } = this.world
    const write: Write = {
      key,
      user,
      value: deleting === true ? undefined : `${this.name}#${++this.written}`,
      saw,
      provenAt,
      expiresAtMs: timeline.wallMs() + ttlMs,
      begunAt: timeline.now(),
      endedAt: Infinity,
      told: 'nothing',
    }
    this.writes.set(key, [...(this.writes.get(key) ?? []), write])
    return write
  }

  /** Notes what the user is told of the call that makes these writes. */
  async settle(writes: Write[], call: Promise<Pick<Receipt, 'degraded'>>): Promise<void> {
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

  judge(answer: Answer): void {
    this.counts[answer.claim === 'stale' ? 'stale' : 'current']++
    for (const [key, values] of answer.values) {
      const fault = this.faultIn(answer, key, values)
      if (fault === undefined) continue
      const asked = `${answer.user.name} asked at ${seconds(answer.askedAt)} for ${key} of ${this.name}`
      this.world.violate(`${fault}: ${asked}, and got [${values.join(', ')}]`)
    }
  }

  private faultIn({ claim, askedAt }: Answer, key: string, values: string[]): string | undefined {
    const writes = this.writes.get(key) ?? []
    const stranger = values.find((value) => !writes.some((write) => write.value === value))
    if (stranger !== undefined) return `nobody wrote ${stranger}`
    if (claim === 'stale') return undefined
    const lastLossAt = this.rules.lastLossAt(key)
    for (const write of writes) {
      if (write.endedAt >= askedAt || write.told === 'nothing') continue
      if (write.told === 'degraded' && claim !== 'final') continue
      const back = writes.find((old) => values.includes(old.value!) && this.surelyReplaces(write, old))
      const missing = !this.accountedFor(write, values, new Set())
      if (back === undefined && !missing) continue
      // A later write that replaced it was made on top of it, so a loss that took that one came after both.
      if (write.begunAt <= lastLossAt) {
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
    return overdue && !this.facts.timeUnknown ? `a value has outlived its lifetime, ${describe(overdue)}` : undefined
  }

  /** Whether the values show this write, or one that had the right to replace it. */
  private accountedFor(write: Write, values: string[], tried: Set<Write>): boolean {
    if (write.value === undefined || values.includes(write.value) || this.mayHaveExpired(write)) return true
    tried.add(write)
    return this.writes
      .get(write.key)!
      .some((later) => !tried.has(later) && this.mayReplace(later, write) && this.accountedFor(later, values, tried))
  }

  private mayHaveExpired({ expiresAtMs }: Write): boolean {
    if (expiresAtMs === Infinity) return false
    return this.facts.timeUnknown || this.world.timeline.wallMs() >= expiresAtMs - CLOCK_ERROR_MS
  }

  private mayReplace(later: Write, old: Write): boolean {
    if (later.saw !== 'blind') return later.saw.includes(old.value!)
    if (later.user === old.user) return this.inOrder(old, later)
    return old.begunAt <= Math.min(later.endedAt, later.user.endedAt)
  }

  private surelyReplaces(later: Write, old: Write): boolean {
    if (later.saw !== 'blind') return later.saw.includes(old.value!) && !this.mayBeKeptAside(later)
    if (later.told === 'degraded' && this.rules.degradedMayMiss === true && old.told === 'degraded') return false
    if (later.user === old.user && old.told !== 'nothing') return this.inOrder(old, later)
    return later.told === 'stored' && old.told === 'stored' && old.endedAt < later.begunAt
  }

  /** A write that is concurrent with this one may have made a conflict copy of the value that this one replaces. */
  private mayBeKeptAside(write: Write): boolean {
    if (this.rules.keepsUnseen !== true) return false
    const before = (first: Write, second: Write): boolean =>
      first.told === 'stored' && first.endedAt < (second.provenAt ?? -Infinity)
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
