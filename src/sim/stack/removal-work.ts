import { codeOf, NotFoundError } from '../../errors.ts'
import { Model } from './model.ts'
import { KEEP_MS } from './periods.ts'
import type { User } from './user.ts'
import {
  someOpenMode,
  contentOf,
  LARGE_BYTES,
  OPEN_MODES,
  valueIn,
  type WorkloadContext,
  type Workload,
} from './workload.ts'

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
  /** When its removal was acknowledged, unless it may have been undeleted since. */
  removedAt: number
  /** The files that were acknowledged, and not as degraded, before anyone tried to remove it. */
  safe: Map<string, string>
  /** Removals and undeletions that have begun, and those of them that are under way or may yet take effect. */
  begun: number
  unsettled: { removals: number; undeletions: number }
  undeleteTried: boolean
  /** The value of `begun` when an undeletion was acknowledged that nothing else overlapped. */
  backAt?: number
}

/**
 * Creates volumes, and removes and undeletes them while others are writing. It tests the promises that a removed volume
 * stays removed, that its space is freed, and that an undeleted one stays, with its files.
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
    // A token ends with the device that made it, so one that is going to be expelled makes none.
    if (action < 0.06 && user.machine.loyalty === 'honest') await this.create(user)
    else if (action < 0.12) await this.remove(user, scratch)
    else if (action < 0.2 && scratch.removalTried) await this.undelete(user, scratch)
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
      // An undeletion that broke off may have left the volume in force and off the list.
      if (scratch.undeleteTried) await this.undelete(user, scratch)
      await this.remove(user, scratch)
    }
  }

  private async create(user: User, again?: ScratchVolume): Promise<void> {
    const scratch: ScratchVolume = again ?? {
      name: `scratch ${this.volumes.length}`,
      values: [],
      removalTried: false,
      removedAt: Infinity,
      safe: new Map(),
      begun: 0,
      unsettled: { removals: 0, undeletions: 0 },
      undeleteTried: false,
    }
    if (again === undefined) this.volumes.push(scratch)
    const volume = await user.volumes.create(scratch.name, { public: this.context.public, keepMs: KEEP_MS })
    this.context.world.spaces.add(volume.id)
    scratch.token = volume.share({ write: true })
  }

  private async remove(user: User, scratch: ScratchVolume): Promise<void> {
    const { world } = this.context
    const triedBefore = scratch.removalTried
    scratch.removalTried = true
    const { unsettled } = scratch
    const [begun, alone] = [++scratch.begun, unsettled.undeletions === 0]
    unsettled.removals++
    try {
      await user.volumes.remove(scratch.name)
    } catch (error) {
      // An earlier removal may have worked, even one that seemed to fail.
      if (!(isAbsence(error) && triedBefore)) throw error
    }
    unsettled.removals--
    if (!scratch.undeleteTried || (alone && begun === scratch.begun))
      scratch.removedAt = Math.min(scratch.removedAt, world.timeline.now())
    world.note(`  ${user.name} has removed ${scratch.name}`)
  }

  private async undelete(user: User, scratch: ScratchVolume): Promise<void> {
    const { world } = this.context
    const { unsettled, removedAt } = scratch
    const [begun, alone] = [++scratch.begun, unsettled.removals === 0]
    Object.assign(scratch, { undeleteTried: true, removedAt: Infinity })
    unsettled.undeletions++
    try {
      const { volume, lostSnapshots } = await user.volumes.undelete(scratch.name)
      if (volume !== undefined && alone && begun === scratch.begun) scratch.backAt = begun
      // It may have said that it brought back only a part. A full host keeps no replaced root, so an earlier one is used.
      if (lostSnapshots > 0 || this.context.facts.diskWasFull) scratch.safe.clear()
      world.note(`  ${user.name} has undeleted ${scratch.name}`)
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error
      if (begun === scratch.begun) scratch.removedAt = removedAt
      world.note(`  ${user.name} cannot undelete ${scratch.name}: ${error.message}`)
    }
    unsettled.undeletions--
  }

  /** A volume that has been undeleted must open, and have its files. A loss excuses that. */
  private async lookAtUndeleted(user: User, scratch: ScratchVolume): Promise<void> {
    const { world, facts } = this.context
    const { begun } = scratch
    let fault: string | undefined
    try {
      const volume = await user.volumes.open(scratch.name)
      const [path, value] = world.timeline.pick([...scratch.safe]) ?? []
      if (path !== undefined && valueIn(await volume.readFile(path)) !== value) fault = `${path} has other content`
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error
      fault = error.message
    }
    if (fault !== undefined && begun === scratch.begun && facts.destroyedAt.size === 0)
      world.violate(`${scratch.name} was undeleted, and ${user.name} finds: ${fault}`)
  }

  private async write(user: User, scratch: ScratchVolume): Promise<void> {
    const { world } = this.context
    const { name, token, values } = scratch
    const mode = someOpenMode(world)
    const volume = await user.handle(`${name} ${mode}`, () => user.volumes.open(token!, OPEN_MODES[mode].options))
    const value = `scratch#${++this.files}`
    values.push(value)
    const path = `${this.files}.txt`
    const { degraded } = await volume.writeFile(path, contentOf(value, LARGE_BYTES))
    if (mode === 'strict' && !degraded && !scratch.removalTried) scratch.safe.set(path, value)
    world.note(`  ${user.name} has written ${value} to ${name}`)
  }

  /**
   * Opens a volume, which must fail if its removal was acknowledged. A loss excuses that, as it may undo the removal.
   */
  private async look(user: User, scratch: ScratchVolume): Promise<void> {
    const { world, facts } = this.context
    if (scratch.backAt === scratch.begun) return this.lookAtUndeleted(user, scratch)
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
