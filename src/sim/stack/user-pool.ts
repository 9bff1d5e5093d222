import {
  InvalidInputError,
  messageOf,
  NotAuthorizedError,
  NotFoundError,
  QuotaExceededError,
  UnavailableError,
} from '../../errors.ts'
import { SECRET } from '../access.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'
import type { Facts } from './facts.ts'
import { User } from './user.ts'
import type { Workload } from './workload.ts'

/** Starts and ends the simulated users, runs their calls, and checks that each error they get has an excuse. */
export class UserPool {
  readonly counts = { refused: 0, visitors: 0 }
  /** The machines whose programs are given write tokens, and so do nothing that only an owner may. */
  readonly tokenMachines = new Set<Machine>()
  private readonly longRunningUsers = new Map<Machine, User>()
  private readonly users = new Set<User>()
  private readonly calls = new Set<{ user: User }>()
  private started = 0

  constructor(
    private readonly world: World,
    private readonly facts: Facts,
  ) {}

  /** The machine's one user that lasts as long as its process does, and so remembers what it has read and written. */
  longRunningUser(machine: Machine): User {
    if (this.longRunningUsers.get(machine)?.running !== true)
      this.longRunningUsers.set(machine, this.freshUser(machine))
    return this.longRunningUsers.get(machine)!
  }

  /** A user that has just started, with nothing in memory. */
  freshUser(machine: Machine): User {
    const user = new User(this.world, machine, `${machine.host}/${++this.started}`, this.tokenMachines.has(machine))
    this.users.add(user)
    return user
  }

  /** Ends the users whose machines have stopped. Call it after each fault. */
  watch(): void {
    for (const user of this.users) {
      if (user.running) continue
      user.end()
      this.users.delete(user)
    }
  }

  /**
   * Starts one use of a workload. Three in four come from a long-running user on one of `usualMachines`. The rest come
   * from a fresh user on any of the owner's machines, which has nothing in memory to go by. A workload may name its own machines
   * instead.
   */
  use(workload: Workload, usualMachines: Machine[]): void {
    const { timeline, machines } = this.world
    const fresh = timeline.random() < 0.25
    const owners = (fresh ? machines : usualMachines).filter(({ secret }) => secret === SECRET)
    const machine = timeline.pick(
      (workload.machines?.() ?? owners).filter(({ awake, loyalty }) => awake && loyalty !== 'rogue'),
    )
    if (machine === undefined) return
    const user = fresh ? this.freshUser(machine) : this.longRunningUser(machine)
    void this.call(user, () => workload.use(user)).then(() => fresh && user.end())
  }

  /** Runs a call and checks its error, if any. It never rejects, and never ends if the user's machine stops first. */
  private async call(user: User, work: () => Promise<unknown>): Promise<void> {
    const call = { user }
    this.calls.add(call)
    await work().catch((error: unknown) => this.checkError(user, error))
    this.calls.delete(call)
  }

  /** Starts a crowd: `count` programs that run one after another, write once and end, as the runs of a cron job do. */
  crowd(workload: Workload, count: number, gapMs: number): void {
    const { timeline, machines } = this.world
    const machine = timeline.pick(machines.filter(({ awake }) => awake))
    if (machine === undefined) return
    const scheduler = this.longRunningUser(machine)
    void this.call(scheduler, async () => {
      for (let left = count; left > 0; left--) {
        const user = this.freshUser(machine)
        await this.call(user, () => workload.writeOnce!(user))
        user.end()
        this.counts.visitors++
        await scheduler.wait(gapMs)
      }
    })
  }

  /** Describes a running user's call that has not ended, if there is one. */
  unfinished(): string | undefined {
    const call = [...this.calls].find(({ user }) => user.running)
    return call && `a call of ${call.user.name} has not ended`
  }

  /**
   * Tests the promise that errors are true. "Unavailable" is always allowed, and any other error needs one of the
   * facts.
   */
  private checkError(user: User, error: unknown): void {
    const { world, facts } = this
    this.counts.refused++
    world.note(`  ${user.name} is refused: ${messageOf(error)}`)
    if (error instanceof UnavailableError || (error instanceof QuotaExceededError && facts.diskWasFull)) return
    // A write that is dated just as a clock jumps can seem to have the wrong time, and holders rightly refuse it.
    if (error instanceof InvalidInputError && /clock/.test(error.message) && facts.clockJumped) return
    if (error instanceof NotAuthorizedError && (user.machine.loyalty !== 'honest' || facts.struckBack)) return
    if (error instanceof NotFoundError && facts.destroyedAt.size > 0) return
    if (error instanceof NotFoundError)
      world.violate(`"not found" is false, since no fault has destroyed data: ${user.name} was told: ${error.message}`)
    else world.violate(`${user.name} got the error: ${error instanceof Error ? error.stack : messageOf(error)}`)
  }
}
