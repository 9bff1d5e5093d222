import { SECOND_MS, SYNC_MS } from '../limits.ts'
import { UnreachableError } from '../net/rpc.ts'
import type { Arc } from '../ring/id.ts'
import type { Host, Member } from '../ring/member.ts'
import { Budget } from '../time/budget.ts'
import { jitter } from '../time/clock.ts'
import { Routine } from '../time/routine.ts'
import type { HostParts } from './parts.ts'
import { digestOfMembers, includes } from './placement.ts'
import { compare, EMPTY_FINGERPRINT, pull } from './reconcile.ts'
import type { Share } from './shares.ts'

const HOSTS_AT_ONCE = 16
const FIRST_RETRY_MS = SECOND_MS / 5
/** Two rings that merge leave copies further out than a join does. */
const RETURNING_REACH = 2

/** What this host has to do with one other about one arc. */
interface Duty {
  /** Changes whenever the duty has to be done afresh. */
  name: string
  arc: Arc
  /** `pull` what it has; see that it is `empty`; or only see that it `agrees` on the scope. */
  aim: 'pull' | 'empty' | 'agrees'
  takersDigest: number
  done: boolean
  /** The difference that was last pulled. If it is found again, it is one that pulling does not close. */
  pulled?: string
}

interface Partner {
  member: Member
  duties: Duty[]
  running: boolean
  /** When duties that are done are repeated, and when those that failed may be tried again. */
  repeatAt: number
  retryAt: number
  retryMs: number
}

/**
 * Keeps this host's share complete, by pulling from the other keepers of each arc.
 *
 * A host that is joining or returning has more duties, and settles when all are done: every host in its scopes agrees
 * on who is in them, it has what they have, and the hosts that it pushed out have handed everything on.
 */
export class Sync {
  readonly routine: Routine
  private partners = new Map<Host, Partner>()
  private readonly slots = new Budget(HOSTS_AT_ONCE)
  /** The record of this host for which the duties were drawn up. */
  private planned: Member | undefined
  private duties = new Map<string, Duty>()

  constructor(private readonly parts: HostParts) {
    this.routine = new Routine(parts, { everyMs: SYNC_MS / 4, gatherMs: 0, run: () => this.run() })
  }

  /** Whether every duty has been done since it arose. */
  get finished(): boolean {
    return [...this.duties.values()].every(({ done }) => done)
  }

  plan(self: Member, shares: Share[]): void {
    const before = this.partners
    // A new record that is not settled means that what was done before can no longer be relied on.
    const earlier = self !== this.planned && self.phase !== 'settled' ? undefined : this.duties
    this.duties = new Map()
    this.planned = self
    this.partners = new Map()
    for (const share of shares) {
      for (const [member, fresh] of this.dutiesFor(self, share)) {
        const duty = earlier?.get(fresh.name) ?? fresh
        this.duties.set(duty.name, duty)
        let partner = this.partners.get(member.host)
        if (partner === undefined) {
          partner = before.get(member.host) ?? newPartner(member)
          Object.assign(partner, { member, duties: [], retryAt: 0, retryMs: FIRST_RETRY_MS })
          this.partners.set(member.host, partner)
        }
        partner.duties.push(duty)
      }
    }
    this.routine.wake()
  }

  /** Has every difference looked at again, as this host may now want what it did not. */
  reconsider(): void {
    for (const duty of this.duties.values())
      Object.assign(duty, { pulled: undefined, done: duty.done && duty.aim !== 'pull' })
    this.routine.wake()
  }

  private dutiesFor(self: Member, { arc, successors, kept }: Share): [Member, Duty][] {
    const { ring, placement } = this.parts
    const keepers = placement.keepers(successors)
    const takers = placement.takers(successors)
    const takersDigest = digestOfMembers(takers, 'hostTag')
    const company = `${arc.after.slice(0, 12)}${arc.through.slice(0, 12)}/${takersDigest}/${digestOfMembers(keepers, 'hostTag')}`
    const settling = isSettling(self)
    const reach = self.phase === 'returning' ? RETURNING_REACH : 0
    const others = settling ? placement.scope(successors, reach) : kept ? keepers : []
    return others
      .filter(({ host }) => host !== self.host)
      .map((member) => {
        const aim = !includes(takers, member) && settling ? 'empty' : kept ? 'pull' : 'agrees'
        return [
          member,
          { name: `${company}/${aim}/${member.hostTag}/${ring.spell(member)}`, arc, aim, takersDigest, done: false },
        ]
      })
  }

  private async run(): Promise<void> {
    const { ring, clock } = this.parts
    const now = clock.now()
    let nextRetryAt = Infinity
    for (const partner of this.partners.values()) {
      if (partner.running || ring.health(partner.member) !== 'live') continue
      const duties = partner.duties.filter(({ done, aim }) => !done || (aim === 'pull' && now >= partner.repeatAt))
      if (duties.length === 0) continue
      if (now >= partner.retryAt) void this.attend(partner, duties)
      else nextRetryAt = Math.min(nextRetryAt, partner.retryAt)
    }
    if (this.planned !== undefined && isSettling(this.planned) && this.finished) await ring.settle(this.planned)
    this.routine.wake(nextRetryAt - now)
  }

  private async attend(partner: Partner, duties: Duty[]): Promise<void> {
    const { clock } = this.parts
    partner.running = true
    let succeeded = false
    try {
      succeeded = await this.slots.run(1, () => this.perform(partner.member, duties))
    } catch (error) {
      if (!(error instanceof UnreachableError)) this.parts.onError(error)
    }
    partner.running = false
    if (succeeded) {
      if (clock.now() >= partner.repeatAt) partner.repeatAt = clock.now() + jitter(clock, SYNC_MS)
      partner.retryMs = FIRST_RETRY_MS
    } else {
      partner.retryAt = clock.now() + jitter(clock, partner.retryMs)
      partner.retryMs = Math.min(2 * partner.retryMs, SYNC_MS / 4)
    }
    this.routine.wake()
  }

  private async perform(other: Member, duties: Duty[]): Promise<boolean> {
    const { parts } = this
    const settling = isSettling(this.planned!)
    const spans = await Promise.all(
      duties.map(async ({ arc, aim }) => ({
        arc,
        fingerprint: aim === 'pull' ? (await parts.holdings.summarize(arc)).fingerprint : EMPTY_FINGERPRINT,
      })),
    )
    let succeeded = true
    for (const [index, { count = 0, difference, takersDigest }] of (await compare(parts, other, spans)).entries()) {
      const duty = duties[index]!
      let met = duty.aim === 'agrees' || count === 0
      if (duty.aim === 'pull') {
        met = difference === duty.pulled || (await pull(parts, other, duty.arc, count))
        duty.pulled = met && difference !== '' ? difference : undefined
      }
      if (met && (!settling || takersDigest === duty.takersDigest)) duty.done = true
      else succeeded = false
    }
    return succeeded
  }
}

function isSettling({ phase }: Member): boolean {
  return phase === 'joining' || phase === 'returning'
}

function newPartner(member: Member): Partner {
  return { member, duties: [], running: false, repeatAt: 0, retryAt: 0, retryMs: FIRST_RETRY_MS }
}
