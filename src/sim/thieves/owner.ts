import { formatSecret } from '../../access/identity.ts'
import { messageOf, RingstoreError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import type { Expelled } from '../../operate/access-api.ts'
import { expel } from '../../operate/expel.ts'
import { settleSpaces } from '../../spaces/upkeep.ts'
import { SECRET } from '../access.ts'
import type { Machine } from '../machine.ts'
import type { Facts } from '../stack/facts.ts'
import type { UserPool } from '../stack/user-pool.ts'
import type { User } from '../stack/user.ts'
import type { World } from '../world.ts'
import { SHARED } from './shared-work.ts'

const RETRY_MS = 10 * SECOND_MS

/** Something that the owner has set out to do. */
interface Errand {
  what: string
  /** Resolves to whether it is finished. */
  attempt: (user: User) => Promise<boolean>
  onFinished: () => void
  /** The program that is at it, or was last. */
  user?: User | undefined
  retryAt: number
}

/** Plays the ring's admin, who shuts others out from any device of their own, and tries again until that has worked. */
export class Owner {
  readonly counts = { expulsions: 0, revocations: 0 }
  private readonly errands = new Set<Errand>()
  private readonly expelled = new Set<Machine>()

  constructor(
    private readonly world: World,
    private readonly facts: Facts,
    private readonly userPool: UserPool,
  ) {}

  /** Describes an errand that is not finished, if there is one. */
  unfinished(): string | undefined {
    const [errand] = this.errands
    return errand && `the owner has not been able to ${errand.what}`
  }

  revoke(holder: Machine, token: string, onFinished: () => void): void {
    this.counts.revocations++
    const attempt = async ({ spaces, machine }: User): Promise<boolean> => {
      const { unfinished } = await (await spaces.open(SHARED)).unshare(token)
      this.world.note(`${machine.host} has revoked the token of ${holder.host}. ${unfinished ?? ''}`)
      return unfinished === undefined
    }
    this.errands.add({ what: `revoke the token of ${holder.host}`, attempt, onFinished, retryAt: 0 })
  }

  /** `stolenAtMs` is by the simulator's clock. */
  expel(target: Machine, stolenAtMs: number, onFinished: () => void = () => undefined): void {
    if (this.expelled.has(target)) return
    this.expelled.add(target)
    this.counts.expulsions++
    let expelledBy: User | undefined
    const attempt = async (user: User): Promise<boolean> => {
      // What an expulsion has left unfinished, the same program finishes. Any other has to begin again.
      if (user === expelledBy) return (await settleSpaces(user.spaces)).obstacles.size === 0
      const { letIn, unfinished } = await this.runExpel(user, target, stolenAtMs)
      expelledBy = user
      const left = unfinished.map(({ space, reason }) => `${space}: ${reason}`)
      this.world.note(`${user.name} has expelled ${target.host}. ${left.join(' ')}`)
      // The report says to expel any of these that the owner does not know.
      for (const { peerId } of letIn.filter(({ kept }) => kept))
        if (this.machineOf(peerId).sponsor !== undefined) this.expel(this.machineOf(peerId), stolenAtMs)
      return unfinished.length === 0
    }
    this.errands.add({ what: `expel ${target.host}`, attempt, onFinished, retryAt: 0 })
  }

  /** Takes up each errand that nobody is at. Call it often. */
  work(): void {
    const { timeline, machines } = this.world
    const devices = machines.filter(({ loyalty, secret, awake }) => loyalty === 'honest' && secret === SECRET && awake)
    for (const errand of this.errands) {
      const { user, retryAt } = errand
      const gone = user?.running !== true
      if ((!gone && timeline.now() < retryAt) || devices.length === 0) continue
      if (gone || timeline.random() < 0.25) errand.user = this.userPool.longRunningUser(timeline.pick(devices)!)
      errand.retryAt = Infinity
      void this.attempt(errand, errand.user!)
    }
  }

  private async attempt(errand: Errand, user: User): Promise<void> {
    const { world } = this
    const finished = await errand.attempt(user).catch((error: unknown) => {
      world.note(`${user.name} cannot ${errand.what}: ${messageOf(error)}`)
      if (!(error instanceof RingstoreError)) world.onError(error)
      return false
    })
    errand.retryAt = world.timeline.now() + RETRY_MS
    if (!finished) return
    this.errands.delete(errand)
    world.note(`the owner has finished: ${errand.what}`)
    errand.onFinished()
  }

  /** Looks at a dry run first, and gives the recovery secret if that says that the target could strike back. */
  private async runExpel(user: User, target: Machine, stolenAtMs: number): Promise<Expelled> {
    const { timeline } = this.world
    const { access, chord, inviteBook, time } = user.process
    const parts = { access, chord, inviteBook }
    await time.clock.synced()
    const sinceMs = time.clock.wallMs() - (timeline.wallMs() - stolenAtMs)
    const { canStrikeBack, letIn } = await expel(parts, user.spaces, target.host, { sinceMs, dryRun: true })
    const withSecret = canStrikeBack || this.facts.struckBack || timeline.random() < 0.3
    // With a wrong clock, the time of the theft can seem to be before an honest host joined.
    const known = letIn.filter(({ peerId }) => this.facts.clockJumped && this.machineOf(peerId).sponsor === undefined)
    this.world.note(`${user.name} expels ${target.host}${withSecret ? ', with the secret' : ''}`)
    return expel(parts, user.spaces, target.host, {
      sinceMs: Math.min(sinceMs, time.clock.wallMs()),
      secret: withSecret ? formatSecret(SECRET) : undefined,
      keep: known.map(({ peerId }) => peerId),
    })
  }

  private machineOf(peerId: string): Machine {
    return this.world.machines.find(({ host }) => host === peerId)!
  }
}
