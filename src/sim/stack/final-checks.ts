import { toString } from 'uint8arrays/to-string'
import { BLOCK, pinsOf } from '../../blocks/kind.ts'
import { idOf, keyOf } from '../../dhash/entry.ts'
import { messageOf, NotFoundError, UnavailableError } from '../../errors.ts'
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { toHex } from '../../ring/hash.ts'
import { sleep } from '../../time/bell.ts'
import { acknowledgeWipes, converge, forgetTheDead, redirectStrandedClients } from '../checks.ts'
import type { World } from '../world.ts'
import type { Facts } from './facts.ts'
import { hostsReporting } from './operator.ts'
import type { UserPool } from './user-pool.ts'
import type { User } from './user.ts'
import type { Workload } from './workload.ts'

/** Long enough for the slowest probes of absent hosts, and for the scrub to check every stored block. */
const HEALING_MS = 120 * MINUTE_MS
const FREEING_MS = 30 * MINUTE_MS
const RETRY_MS = 2 * MINUTE_MS
const STEP_MS = 10 * SECOND_MS
/**
 * Idle days cost as much to simulate as busy ones, so the clocks leap over them. One leap outlasts every lifetime that
 * a workload gives, and all leaps together are far less than a year.
 */
const LEAP_MS = 5 * DAY_MS
const LEAPS = 12

/**
 * The last part of a history. The faults have ended, and what the ring has left is compared with what users were told.
 */
export class FinalChecks {
  constructor(
    private readonly world: World,
    private readonly facts: Facts,
    private readonly userPool: UserPool,
    private readonly workloads: Workload[],
  ) {}

  /** Each step assumes that the earlier ones passed, so the run stops at the first step that finds a broken promise. */
  async run(): Promise<void> {
    const steps = [
      () => this.heal(),
      () => this.awaitCollection(),
      () => this.check(),
      () => this.checkHealth(),
      () => this.clear(),
    ]
    for (const step of steps) if (this.world.violations.length === 0) await step()
  }

  /** Tests the promises that the ring converges and that every call ends. Then it lets every lifetime run out. */
  private async heal(): Promise<void> {
    const { world, userPool } = this
    await converge(world, HEALING_MS, STEP_MS, () => {
      forgetTheDead(world)
      acknowledgeWipes(world)
      const asleep = world.machines.find(({ process, awake }) => process?.serving === true && !awake)
      return asleep === undefined ? userPool.unfinished() : `${asleep.host} is still asleep`
    })
    redirectStrandedClients(world)
    // Wrong clocks may have been set right a moment ago. A host would see that correction and the leap below as one
    // jump, and count none of it as time that has passed. So the hosts get time to notice the correction first.
    if (this.facts.clockJumped) await world.timeline.run(2 * STEP_MS)
    // Every lifetime ends in this time.
    world.timeline.leap(LEAP_MS)
    await world.timeline.run(STEP_MS)
  }

  /**
   * Has each workload read and check all of its data, as a user with nothing in memory. Returns the values that are
   * left.
   */
  private async check(): Promise<Set<string>> {
    const user = this.freshUser()
    const values = await this.each('be read', (workload) => workload.check(user))
    return new Set(values.flatMap((some) => some ?? []))
  }

  /** Tests the promise that replaced content is freed: no block may be left that holds a replaced row or file. */
  private async awaitCollection(): Promise<void> {
    const { world, facts } = this
    const live = await this.check()
    // Two facts excuse content that stays. After a loss, the collector may be unable to read what it has to free. After
    // dead hosts were forgotten while another was off, it may have missed a write there that keeps an old pin in force.
    if (world.violations.length > 0 || facts.destroyedAt.size > 0 || facts.forgotWhileHostOff) return
    await this.awaitFreeing('replaced', (start) => {
      // This matches the start of what `contentOf` makes.
      const [, value] = /^(\w+#\d+) \d+ \./.exec(start) ?? []
      return value !== undefined && !live.has(value)
    })
  }

  /**
   * Tests the promise that health reports are true. If data was surely lost, every host must report a loss. If no copy
   * was destroyed, none may. In between, hosts cannot always tell whether anything was lost, so either report passes.
   */
  private async checkHealth(): Promise<void> {
    const { world, workloads } = this
    const lost = this.facts.allCopiesLostAtOnce || workloads.some(({ model }) => model.sawLoss)
    const harmed = [...world.ledger.entries()].some(([, { destroyed }]) => destroyed > 0)
    if (harmed && !lost) return
    const wrong = (): string[] => hostsReporting(world, !lost)
    if (await world.timeline.until(() => wrong().length === 0, 10 * MINUTE_MS, STEP_MS)) return
    const truth = lost ? 'data is lost, and health does not say so' : 'no disk was harmed, and health reports a loss'
    world.violate(`${truth} on [${wrong().join(', ')}]`)
  }

  /** Removes everything, and tests the promise that no block is then left on any disk. */
  private async clear(): Promise<void> {
    // If a fault destroyed part of a table, the blocks that it pointed to cannot be found, and their pins may be lost
    // too. Those blocks may stay for good, so freeing is checked only in histories with no loss.
    const whole = this.facts.destroyedAt.size === 0
    const user = this.freshUser()
    await this.each('be removed', (workload) => workload.clear(user))
    if (whole && this.world.violations.length === 0) await this.awaitFreeing('removed', () => true)
  }

  /** Lets time pass until no disk has a block that `isGarbage` picks by its first bytes, or reports a violation. */
  private async awaitFreeing(why: string, isGarbage: (start: string) => boolean): Promise<void> {
    const { world } = this
    const leak = async (): Promise<string | undefined> => {
      for (const [key, { on }] of world.ledger.entries()) {
        if (on.size === 0 || key !== keyOf(idOf(key), BLOCK)) continue
        const { body, state } = (await world.machines.find(({ host }) => on.has(host))!.drive.engine.get(key))!
        const start = toString(body.subarray(0, 24))
        if (!isGarbage(start)) continue
        const pins = pinsOf(state).map((pin) => toHex(pin).slice(0, 8))
        return `the block ${key.slice(0, 8)} is on [${[...on].join(', ')}], under the pins [${pins.join(', ')}]`
      }
      return undefined
    }
    let leaps = 0
    const freed = async (): Promise<boolean> => {
      if (leaps++ < LEAPS) world.timeline.leap(LEAP_MS)
      // The blocks of a private space are encrypted, so none is ever recognized as replaced. Half of the leaps are made
      // regardless, so that the collector runs and the next read can show whether it freed too much.
      return (await leak()) === undefined && (leaps > LEAPS / 2 || why === 'removed')
    }
    if (!(await world.timeline.until(freed, FREEING_MS, STEP_MS)))
      world.violate(`what was ${why} is never freed: ${await leak()}`)
  }

  private forgetEveryDeadHost(): void {
    const { world } = this
    const isDead = (host: string): boolean => world.machines.some((machine) => machine.retired && machine.host === host)
    for (const { process } of world.members())
      process!.chord.forget(process!.chord.awaited().filter(isDead)).catch(world.onError)
  }

  private freshUser(): User {
    return this.userPool.freshUser(this.world.timeline.pick(this.world.members())!)
  }

  /** Runs a call on every workload. In a healed ring a call may fail only with "not found", and only after a loss. */
  private each<T>(what: string, call: (workload: Workload) => Promise<T>): Promise<(T | undefined)[]> {
    const { world, facts } = this
    const calls = this.workloads.map((workload) =>
      this.retryWhileUnavailable(() => call(workload)).catch((error: unknown) => {
        // A degraded write may have been on one disk alone, and no host can be expected to report its loss. So a report
        // is demanded only if the workload's model has counted no degraded write.
        if (error instanceof NotFoundError && facts.destroyedAt.size > 0)
          workload.model.sawLoss ||= workload.model.counts.degraded === 0
        else world.violate(`in a healed ring, ${workload.model.name} cannot ${what}: ${messageOf(error)}`)
        return undefined
      }),
    )
    return world.timeline.finish(Promise.all(calls), 2 * RETRY_MS)
  }

  /**
   * Retries a call that fails as unavailable, for up to `RETRY_MS`. Even in a healed ring a host may be moving a
   * position, or mending a block that its scrub has just found corrupt.
   */
  private async retryWhileUnavailable<T>(call: () => Promise<T>): Promise<T> {
    const { timeline } = this.world
    for (const end = timeline.now() + RETRY_MS; ; await sleep(timeline, STEP_MS)) {
      try {
        return await call()
      } catch (error) {
        if (!(error instanceof UnavailableError) || timeline.now() > end) throw error
        acknowledgeWipes(this.world)
        // A table is not called damaged while any dead host is still awaited, and the error tells the operator so.
        if (this.facts.destroyedAt.size > 0 && error.message.includes('"forget"')) this.forgetEveryDeadHost()
      }
    }
  }
}
