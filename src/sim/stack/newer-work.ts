import { PIN_BYTES } from '../../blocks/kind.ts'
import { everyMemberHas } from '../../chord/features.ts'
import { keyOf } from '../../dhash/entry.ts'
import { InvalidInputError } from '../../errors.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import type { Key } from '../../storage/engine.ts'
import type { Machine } from '../machine.ts'
import { NEWER_FEATURE, NEWER_KIND } from '../newer-version.ts'
import { Model, type Answer } from './model.ts'
import type { User } from './user.ts'
import { contentOf, valueIn, type WorkloadContext, type Workload } from './workload.ts'

/**
 * Tests that a ring of mixed versions keeps its data. Programs of a newer version store entries of a new kind once
 * every member supports it. Older hosts that join afterwards must not cause those entries to be lost or reported
 * absent.
 */
export class NewerWork implements Workload {
  readonly model: Model
  private readonly stored = new Map<string, Key>()

  constructor(private readonly context: WorkloadContext) {
    const { world, facts } = context
    this.model = new Model(world, facts, 'newer', { lastLossAt: (key) => facts.lastLossAt([this.stored.get(key)!]) })
  }

  async prepare(): Promise<void> {}

  machines(): Machine[] {
    return this.context.world.machines.filter(({ newer }) => newer)
  }

  async use(user: User): Promise<void> {
    const { timeline } = this.context.world
    const known = timeline.pick([...this.stored.keys()])
    if (known !== undefined && timeline.random() < 0.6) return this.read(user, known, 'current')
    const { chord, dhash } = user.process
    if (!(await everyMemberHas(chord, NEWER_FEATURE))) return
    const key = `k${this.stored.size}`
    const write = this.model.begin(user, { key, saw: [] })
    const body = contentOf(write.value!, 100)
    this.stored.set(key, keyOf(toHex(sha256(body)), NEWER_KIND))
    const writing = dhash.put(this.stored.get(key)!, { state: new Uint8Array(PIN_BYTES), body })
    await this.model.recordOutcome([write], writing).catch((error: unknown) => {
      // An older host may have joined since `everyMemberHas` answered, and it rightly refuses the new kind.
      const anyOlder = this.context.world.machines.some(({ client, newer }) => !client && !newer)
      if (!(error instanceof InvalidInputError && anyOlder)) throw error
    })
  }

  async check(user: User): Promise<string[]> {
    await Promise.all([...this.stored.keys()].map((key) => this.read(user, key, 'final')))
    return []
  }

  async clear(): Promise<void> {}

  private async read(user: User, key: string, claim: Answer['claim']): Promise<void> {
    const askedAt = this.context.world.timeline.now()
    const entry = await user.process.dhash.get(this.stored.get(key)!, { what: 'the entry' })
    const values = new Map([[key, entry === undefined ? [] : [valueIn(entry.body)]]])
    this.model.checkAnswer({ user, askedAt, claim, values })
  }
}
