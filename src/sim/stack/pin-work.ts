import type { CID } from 'multiformats/cid'
import { InvalidInputError, NotFoundError } from '../../errors.ts'
import { DAY_MS } from '../../limits.ts'
import type { Pin } from '../../pins/api.ts'
import type { SpaceContents } from '../../spaces/api.ts'
import { Model } from './model.ts'
import { CLOCK_ERROR_MS, TRASH_MS } from './periods.ts'
import type { SharedSpace, User } from './user.ts'
import { bytesOf, contentOf, someLifetimeMs, valueIn, type WorkloadContext, type Workload } from './workload.ts'

/** A file whose add was acknowledged. */
interface Added {
  value: string
  cid: CID
  pin: string
  begunAt: number
  degraded: boolean
  /** The earliest that its pin can have expired or been removed, by the simulator's clock. */
  endsAtMs: number
}

/**
 * Adds files under pins of their own, some with a lifetime, and removes some of the pins. It tests the promise that a
 * file can be read until its pin has ended and its time in the trash has passed.
 */
export class PinWork implements Workload {
  readonly model: Model
  private readonly added: Added[] = []
  private count = 0
  private space!: SharedSpace

  constructor(private readonly context: WorkloadContext) {
    const { world, facts } = context
    this.model = new Model(world, facts, 'file', { lastLossAt: () => facts.lastLossAt() })
  }

  async prepare(user: User): Promise<void> {
    this.space = await user.createSpace('files', { public: this.context.public })
    await this.add(user)
  }

  async use(user: User): Promise<void> {
    const { timeline } = this.context.world
    const added = timeline.pick(this.added.slice(-4))!
    const action = timeline.random()
    if (action < 0.1) return this.add(user)
    if (action < 0.95 || user.byToken) return this.read(user, added, false)
    const { pins } = await this.open(user)
    added.endsAtMs = Math.min(added.endsAtMs, timeline.wallMs())
    await pins.remove(added.pin).catch((error: unknown) => {
      // The pin of a degraded add may be on hosts that this user cannot reach.
      if (!(error instanceof NotFoundError && added.degraded)) throw error
    })
  }

  async check(user: User): Promise<string[]> {
    await Promise.all(this.added.map((added) => this.read(user, added, true)))
    // An add or a removal that failed can leave a pin in force. The ring's own list says which files may stay.
    const pins = await this.pinsInForce(user)
    return pins.map(({ name }) => name)
  }

  async clear(user: User): Promise<void> {
    const { pins } = await this.open(user)
    await Promise.all((await this.pinsInForce(user)).map((pin) => pins.remove(pin)))
  }

  /**
   * The pins that may still keep their files. A lone host cannot tell a leap in time from a wrong clock, so it keeps a
   * pin with a day's lifetime until it has run for a day. Such a pin counts here even though it is listed as expired.
   */
  private async pinsInForce(user: User): Promise<Pin[]> {
    const alone = this.context.world.members().length === 1
    const pins = await (await this.open(user)).pins.list({ ended: true })
    return pins.filter(({ state, ttlMs }) => (state === 'expired' ? alone && ttlMs === DAY_MS : state !== 'removed'))
  }

  private open(user: User): Promise<SpaceContents> {
    return user.space(this.space)
  }

  private async add(user: User): Promise<void> {
    const { timeline } = this.context.world
    const { files, pins } = await this.open(user)
    const value = `file#${++this.count}`
    const ttlMs = timeline.random() < 0.6 ? someLifetimeMs(this.context.world) : undefined
    const w = timeline.random() < 0.25 ? 1 : undefined
    const [begunAt, endsAtMs] = [timeline.now(), timeline.wallMs() + (ttlMs ?? Infinity)]
    const { id: pin } = await pins.create({ name: value, ttlMs, w })
    let degraded = true
    try {
      const cid = await files.add(contentOf(value, 500), { pin, w, onReceipt: (told) => (degraded = told.degraded) })
      this.added.push({ value, cid, pin, begunAt, endsAtMs, degraded: degraded || w === 1 })
    } catch (error) {
      // An add is refused if its pin has run out meanwhile.
      const mayHaveEnded = ttlMs !== undefined && (this.context.facts.mostClocksWrong || this.mayBeOver(endsAtMs))
      if (!(error instanceof InvalidInputError && mayHaveEnded)) throw error
    }
  }

  /** Whether hosts may rightly believe that this time has come: it nearly has, or wrong clocks agreed. */
  private mayBeOver(atMs: number): boolean {
    const { world, facts } = this.context
    return atMs < Infinity && (facts.wrongClocksAgreed || world.timeline.wallMs() >= atMs - CLOCK_ERROR_MS)
  }

  /**
   * Reads a file and checks its content. "Not found" has three excuses: the file may have left the trash, its add was
   * degraded and the ring has not healed yet, or a fault destroyed data after the add began.
   */
  private async read(user: User, added: Added, final: boolean): Promise<void> {
    const { world, facts } = this.context
    const { files } = await this.open(user)
    try {
      const found = valueIn(await bytesOf(files.cat(added.cid)))
      if (found !== added.value) world.violate(`${added.value} was read as ${found}`)
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error
      // A host that is full empties its trash at once.
      const trashMs = facts.diskWasFull ? 0 : TRASH_MS
      if (this.mayBeOver(added.endsAtMs + trashMs) || (added.degraded && !final)) return
      if (added.begunAt <= facts.lastLossAt()) this.model.sawLoss ||= !added.degraded
      else world.violate(`a file with time left to live is not found: ${user.name} asked for ${added.value}`)
    }
  }
}
