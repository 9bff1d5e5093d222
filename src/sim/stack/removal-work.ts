import { codeOf } from '../../errors.ts'
import { Model } from './model.ts'
import { KEEP_MS } from './periods.ts'
import type { User } from './user.ts'
import { someOpenMode, contentOf, LARGE_BYTES, OPEN_MODES, type WorkloadContext, type Workload } from './workload.ts'

/** Users pick among this many of the newest volumes, including those that have been removed. */
const RECENT = 3

/** A short-lived volume, and what users have done with it. */
interface ScratchVolume {
  name: string
  /** Set once its creation has been acknowledged. */
  token?: string
  /** The files that anyone has begun to write to it. */
  values: string[]
  removalTried: boolean
  removedAt: number
}

/**
 * Creates volumes, and removes them while others are writing. It tests the promises that a removed volume stays removed
 * and that its space is freed.
 */
export class RemovalWork implements Workload {
  readonly model: Model
  private readonly volumes: ScratchVolume[] = []
  private files = 0

  constructor(private readonly context: WorkloadContext) {
    const { world, facts } = context
    this.model = new Model(world, facts, 'scratch', { lastLossAt: () => facts.lastLossAt() })
  }

  prepare(user: User): Promise<void> {
    return this.create(user)
  }

  async use(user: User): Promise<void> {
    const { timeline } = this.context.world
    const scratch = timeline.pick(this.volumes.filter(({ token }) => token !== undefined).slice(-RECENT))!
    const action = timeline.random()
    if (action < 0.06) await this.create(user)
    else if (action < 0.12) await this.remove(user, scratch)
    else if (action < 0.4) await this.look(user, scratch)
    else await this.unlessRemoved(scratch, this.write(user, scratch))
  }

  /** Returns the value of every file that was written to a volume whose removal has not been acknowledged. */
  async check(user: User): Promise<string[]> {
    // A real node tends its volumes every few hours. A simulated user has no such timer.
    await user.volumes.collectAll({ onIncomplete: () => undefined }, (error) => {
      throw error
    })
    for (const scratch of this.volumes) if (scratch.token !== undefined) await this.look(user, scratch)
    return this.volumes.flatMap(({ values, removedAt }) => (removedAt < Infinity ? [] : values))
  }

  async clear(user: User): Promise<void> {
    for (const scratch of this.volumes.filter(({ removedAt }) => removedAt === Infinity)) {
      // A user whose creation failed tries it again, and so takes over whatever it has left.
      if (scratch.token === undefined) await this.create(user, scratch)
      await this.remove(user, scratch)
    }
  }

  private async create(user: User, again?: ScratchVolume): Promise<void> {
    const scratch: ScratchVolume = again ?? {
      name: `scratch ${this.volumes.length}`,
      values: [],
      removalTried: false,
      removedAt: Infinity,
    }
    if (again === undefined) this.volumes.push(scratch)
    const volume = await user.volumes.create(scratch.name, { public: this.context.public, keepMs: KEEP_MS })
    scratch.token = volume.share({ write: true })
  }

  private async remove(user: User, scratch: ScratchVolume): Promise<void> {
    const { world } = this.context
    const triedBefore = scratch.removalTried
    scratch.removalTried = true
    try {
      await user.volumes.remove(scratch.name)
    } catch (error) {
      // An earlier removal may have worked, even one that seemed to fail.
      if (!(isAbsence(error) && triedBefore)) throw error
    }
    scratch.removedAt = Math.min(scratch.removedAt, world.timeline.now())
    world.note(`  ${user.name} has removed ${scratch.name}`)
  }

  private async write(user: User, { name, token, values }: ScratchVolume): Promise<void> {
    const { world } = this.context
    const mode = someOpenMode(world)
    const volume = await user.handle(`${name} ${mode}`, () => user.volumes.open(token!, OPEN_MODES[mode].options))
    const value = `scratch#${++this.files}`
    values.push(value)
    await volume.writeFile(`${this.files}.txt`, contentOf(value, LARGE_BYTES))
    world.note(`  ${user.name} has written ${value} to ${name}`)
  }

  /**
   * Opens a volume, which must fail if its removal was acknowledged. A loss excuses that, as it may undo the removal.
   */
  private async look(user: User, scratch: ScratchVolume): Promise<void> {
    const { world, facts } = this.context
    const askedAt = world.timeline.now()
    const opening = user.volumes.open(world.timeline.pick([scratch.name, scratch.token!])!).then(() => {
      if (scratch.removedAt < askedAt && facts.destroyedAt.size === 0)
        world.violate(`a removed volume has come back: ${user.name} has opened ${scratch.name}`)
    })
    await this.unlessRemoved(scratch, opening)
  }

  /** Lets a call fail because the volume is gone, but only if someone has tried to remove the volume. */
  private async unlessRemoved(scratch: ScratchVolume, call: Promise<void>): Promise<void> {
    await call.catch((error: unknown) => {
      if (!(isAbsence(error) && scratch.removalTried)) throw error
    })
  }
}

function isAbsence(error: unknown): boolean {
  return codeOf(error) === 'ENOENT' || codeOf(error) === 'EREMOVED'
}
