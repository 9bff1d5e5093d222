import { PIN_LABEL, pinsOf } from '../blocks/kind.ts'
import type { DHash } from '../dhash/dhash.ts'
import { finishAll } from '../dhash/repair/fetcher.ts'
import { past } from '../dhash/host/serve-scans.ts'
import { UnavailableError } from '../errors.ts'
import { DAY_MS, DEFAULT_TRASH_MS, MINUTE_MS, PAGE_ENTRIES, RESTORE_MS, SECOND_MS } from '../limits.ts'
import { AREAS } from '../records/kind.ts'
import { readRecord } from '../records/store.ts'
import { toHex } from '../ring/hash.ts'
import type { Engine, Labelled } from '../storage/engine.ts'
import { jitter, sample } from '../time/clock.ts'
import { Routine } from '../time/routine.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { Reclaimed } from '../pins/api.ts'
import { surelyEndedAtMs } from '../pins/pin-record.ts'
import type { Trash } from './trash.ts'
import type { Holdings } from '../dhash/host/holdings.ts'

/** Each sweep reads every pin that the host has blocks under, so they are hours apart. */
const SLOWEST_SWEEP_MS = DAY_MS / 4
const FIRST_SWEEP_MS = 10 * MINUTE_MS
const PINS_AT_ONCE = 16
/** How many emptied pins are looked at each minute. */
const LOOKOUT_PINS = 32
/** So long after a pin can no longer be restored, whatever the clocks, its id is taken off the blocks that outlive it. */
const FINAL_MS = 2 * RESTORE_MS

/** A guest can ask for a sweep with every write, so those take a twentieth of the time at most. */
const HURRY_GAP = { leastMs: 2 * SECOND_MS, times: 20 }
/** A host that stays full sweeps on, at a quarter of the time since it last refused a write, and at least this often. */
const SLOWEST_FULL_SWEEP_MS = 10 * MINUTE_MS
const MAX_HURRIED_ACCOUNTS = 1024
/** How many of a pin's blocks are looked at to tell whose it is. */
const SAMPLED_BLOCKS = 16

export interface ReclaimerParts {
  dhash: DHash
  engine: Engine
  holdings: Pick<Holdings, 'head' | 'rewrite' | 'room'>
  trash: Trash
  trashMs: number
  /** A pin whose blocks were freed here is needed after all, so sync has to fetch what it has been passing over. */
  onRevived: () => void
}

/** One sweep's terms and takings. */
interface Sweep extends Reclaimed {
  /** The trash period does not apply. */
  now: boolean
  /** Nor does it to what is charged to these accounts, which are over a quota. `pins` are those found to be such. */
  hurried?: { accounts: ReadonlySet<string>; pins: Set<string> }
  signal: AbortSignal | undefined
  /** Why some pin could not be judged. */
  obstacle?: UnavailableError
}

/** Frees the blocks whose pins have all ended. When in doubt it keeps them, and looks again at the next sweep. */
export class Reclaimer {
  private readonly dhash: DHash
  private readonly trash: Trash
  private readonly routine: Routine
  private readonly lookout: Routine
  private readonly queue = new KeyedQueue()
  private readonly sweepMs: number
  private readonly hurry: Routine
  private overQuota = new Set<string>()
  private hurriedAgainAt = -Infinity
  private readonly whileFull: Routine
  private lastFullAt = -Infinity
  private fullSweepAt = -Infinity

  constructor(private readonly parts: ReclaimerParts) {
    const { dhash, trash, trashMs } = parts
    this.dhash = dhash
    this.trash = trash
    this.sweepMs = Math.min(Math.max(trashMs / 4, 100), SLOWEST_SWEEP_MS)
    this.routine = new Routine(dhash, {
      everyMs: this.sweepMs,
      gatherMs: 0,
      run: async () => {
        await this.sweep(false)
      },
    })
    this.lookout = new Routine(dhash, { everyMs: MINUTE_MS, gatherMs: 0, run: () => this.lookForRestores() })
    this.hurry = new Routine(dhash, { everyMs: Infinity, gatherMs: 0, run: () => this.freeQuotas() })
    this.whileFull = new Routine(dhash, { everyMs: Infinity, gatherMs: 0, run: () => this.sweepWhileFull() })
  }

  start(): void {
    this.lookout.start(MINUTE_MS)
    this.hurry.start(Infinity)
    this.whileFull.start(Infinity)
    this.routine.start(jitter(this.dhash.clock, Math.min(this.sweepMs, FIRST_SWEEP_MS)))
  }

  stop(): void {
    this.routine.stop()
    this.lookout.stop()
    this.hurry.stop()
    this.whileFull.stop()
  }

  /** What an account has removed stops counting against its quota soon after that has refused a write. */
  freeQuotaOf(account: string): void {
    if (this.overQuota.size < MAX_HURRIED_ACCOUNTS) this.overQuota.add(account)
    this.hurry.wake()
  }

  async emptyTrash(signal?: AbortSignal): Promise<Reclaimed> {
    const { blocks, freedBytes, obstacle } = await this.sweep(true, signal)
    if (obstacle === undefined) return { blocks, freedBytes }
    throw new UnavailableError(
      `${blocks} blocks were freed, and others kept because their pins cannot be checked. ${obstacle.message}`,
      obstacle,
    )
  }

  /** Pins that were emptied early are still in others' trash. If one is restored, its copies here should not wait hours. */
  private lookForRestores(): Promise<void> {
    return this.queue.run('sweep', async () => {
      const early = [...this.trash.marks].filter(
        ([, mark]) => mark.emptiedAtMs !== undefined && this.ageMs(mark.seenAtMs) < DEFAULT_TRASH_MS,
      )
      const sweep: Sweep = { now: false, signal: undefined, blocks: 0, freedBytes: 0 }
      for (const [pin] of sample(this.dhash.clock, early, LOOKOUT_PINS)) await this.look(pin, 'nothing', sweep)
    })
  }

  /** A write has been refused for lack of room, so the trash is emptied early. */
  makeRoom(): void {
    this.lastFullAt = this.dhash.clock.now()
    this.whileFull.wake()
  }

  /** Whoever was refused goes on to remove something, and their next write should find that freed. */
  private async sweepWhileFull(): Promise<void> {
    const { clock } = this.dhash
    const startedAt = clock.now()
    if (startedAt < this.fullSweepAt) return this.whileFull.wake(this.fullSweepAt - startedAt)
    await this.sweep(true).finally(() => {
      this.fullSweepAt = startedAt + HURRY_GAP.leastMs + HURRY_GAP.times * (clock.now() - startedAt)
    })
    if (this.parts.holdings.room.full)
      this.whileFull.wake(Math.min((clock.now() - this.lastFullAt) / 4, SLOWEST_FULL_SWEEP_MS))
  }

  private async freeQuotas(): Promise<void> {
    const { clock } = this.dhash
    const [accounts, startedAt] = [this.overQuota, clock.now()]
    if (startedAt < this.hurriedAgainAt) return this.hurry.wake(this.hurriedAgainAt - startedAt)
    this.overQuota = new Set()
    await this.sweep(false, undefined, { accounts, pins: new Set() }).finally(() => {
      this.hurriedAgainAt = startedAt + HURRY_GAP.leastMs + HURRY_GAP.times * (clock.now() - startedAt)
    })
  }

  private async isChargedTo(pin: string, accounts: ReadonlySet<string>): Promise<boolean> {
    const { engine } = this.parts
    const places = await engine.find(PIN_LABEL + pin, undefined, SAMPLED_BLOCKS)
    const heads = await Promise.all(places.map(({ key }) => engine.head(key)))
    return heads.every((head) => head?.accounts?.split(' ').some((account) => accounts.has(account)))
  }

  private sweep(now: boolean, signal?: AbortSignal, hurried?: Sweep['hurried']): Promise<Sweep> {
    return this.queue.run('sweep', async () => {
      await this.dhash.clock.synced()
      this.trash.redate(this.wallMs())
      this.reopenEarlyFinals()
      const sweep: Sweep = { now, signal, hurried, blocks: 0, freedBytes: 0 }
      const blockless = new Set(this.trash.marks.keys())
      for await (const pins of this.storedPins()) {
        for (const pin of pins) blockless.delete(pin)
        await finishAll(pins.map((pin) => this.look(pin, 'nothing', sweep)))
        for (const pin of pins) {
          if (hurried !== undefined && this.trash.marks.has(pin) && (await this.isChargedTo(pin, hurried.accounts)))
            hurried.pins.add(pin)
          if (this.ripe(pin, sweep)) await this.empty(pin, sweep)
        }
      }
      // These are remembered until the other holders, whose trash periods may be longer, have emptied theirs, and watched in case they come back.
      for (const pin of blockless) {
        const { seenAtMs, emptiedAtMs = seenAtMs } = this.trash.marks.get(pin)!
        if (this.ageMs(emptiedAtMs) > this.parts.trashMs + 2 * DEFAULT_TRASH_MS) this.unmark(pin)
        else await this.look(pin, 'nothing', sweep)
      }
      await this.trash.save().catch(this.dhash.onError)
      return sweep
    })
  }

  /** A pin may have seemed final because the time was ahead. Sync then has to fetch its id again from holders that kept it. */
  private reopenEarlyFinals(): void {
    const early = [...this.trash.marks.values()].filter(
      ({ final, endedAtMs }) => final && this.ageMs(endedAtMs) <= FINAL_MS,
    )
    for (const mark of early) mark.final = false
    if (early.length > 0) this.parts.onRevived()
  }

  private async *storedPins(): AsyncGenerator<string[]> {
    const pins: string[] = []
    for (let after: Labelled | undefined; ;) {
      const [next] = await this.parts.engine.find(PIN_LABEL, after, 1)
      if (next === undefined) return yield pins
      if (pins.push(next.label.slice(PIN_LABEL.length)) === PINS_AT_ONCE) yield pins.splice(0)
      after = past(next.label)
    }
  }

  /**
   * Reads a pin, brings its mark up to date, and says whether it was seen ended. A pin that nobody has never is,
   * except in an open ring, where that is what becomes of one whose lease has run out.
   */
  private async look(pin: string, least: 'nothing' | 'everything', sweep: Sweep): Promise<boolean> {
    // The other holders keep the blocks of a pin that is lost, so its mark has to go. One that is only out of reach stays.
    const leased = this.dhash.leaseMs !== undefined
    const prove = least === 'nothing' && (leased || this.trash.marks.has(pin)) ? 'absence' : least
    let record
    try {
      record = await readRecord(this.dhash, pin, { what: `the pin ${pin}`, prove, signal: sweep.signal })
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error
      sweep.obstacle = error
      return false
    }
    const { clock } = this.dhash
    const ended = record?.name[0] === AREAS.pin ? surelyEndedAtMs(record.versions, clock) : leased ? 0 : undefined
    if (this.trash.marks.get(pin)?.endedAtMs !== ended) {
      this.unmark(pin)
      if (ended !== undefined) this.trash.marks.set(pin, { endedAtMs: ended, seenAtMs: this.wallMs() })
    }
    return ended !== undefined
  }

  /** The only way for a mark to go, since sync has to look again at whatever was refused on the strength of it. */
  private unmark(pin: string): void {
    const mark = this.trash.marks.get(pin)
    this.trash.marks.delete(pin)
    if (mark?.emptiedAtMs !== undefined) this.parts.onRevived()
  }

  /** Whether the pin has been in the trash long enough. */
  private due(pin: string, sweep: Sweep): boolean {
    const mark = this.trash.marks.get(pin)
    return (
      mark !== undefined &&
      (isHurried(pin, sweep) || mark.emptiedAtMs !== undefined || this.ageMs(mark.seenAtMs) >= this.parts.trashMs)
    )
  }

  /** Blocks that other pins keep alive stay under this one too, and are not worth going through at every sweep. */
  private ripe(pin: string, sweep: Sweep): boolean {
    const { emptiedAtMs } = this.trash.marks.get(pin) ?? {}
    const rested = emptiedAtMs === undefined || this.ageMs(emptiedAtMs) >= this.parts.trashMs
    return this.due(pin, sweep) && (isHurried(pin, sweep) || rested)
  }

  private async empty(pin: string, sweep: Sweep): Promise<void> {
    const { engine, holdings } = this.parts
    for (
      let page: Labelled[] = [];
      (page = await engine.find(PIN_LABEL + pin, page.at(-1), PAGE_ENTRIES)).length > 0;
    ) {
      // Each page gets fresh proof for every pin involved, since a restore can come at any time.
      const proofs = new Map<string, Promise<boolean>>()
      const proven = new Set<string>()
      const prove = async (other: string): Promise<boolean> => {
        if (!proofs.has(other))
          proofs.set(other, this.due(other, sweep) ? this.look(other, 'everything', sweep) : Promise.resolve(false))
        return (await proofs.get(other)!) && this.due(other, sweep) && proven.add(other).has(other)
      }
      if (!(await prove(pin))) return
      const mark = this.trash.marks.get(pin)!
      const final = (mark.final ||= this.ageMs(mark.endedAtMs) > FINAL_MS)
      this.trash.emptying(mark, this.wallMs())

      await finishAll(
        page.map(async ({ key }) => {
          const pins = pinsOf((await holdings.head(key))?.state ?? new Uint8Array(0)).map(toHex)
          if (pins.every((other) => this.due(other, sweep))) for (const other of pins) await prove(other)
          else if (!final) return
          const freedBytes = await holdings.rewrite(key, (state) => {
            if (pinsOf(state).every((other) => proven.has(toHex(other)))) return undefined
            const trimmed = this.trash.trim(state)
            return trimmed.length > 0 ? trimmed : state
          })
          sweep.blocks += Number(freedBytes > 0)
          sweep.freedBytes += freedBytes
        }),
      )
    }
  }

  private ageMs(atMs: number): number {
    return this.dhash.clock.provenAgeMs(atMs)
  }

  private wallMs(): number {
    return this.dhash.clock.wallMs()
  }
}

function isHurried(pin: string, { now, hurried }: Sweep): boolean {
  return now || hurried?.pins.has(pin) === true
}
