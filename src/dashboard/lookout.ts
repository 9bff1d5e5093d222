import { messageOf } from '../errors.ts'
import type { MemberInfo, Ringstore, UsageRow } from '../index.ts'
import { SURVEYS, SURVEYS_PER_USAGE, USAGE_ROWS } from './limits.ts'
import type { Overview, UsageList, UsageView } from './protocol.ts'

/** Asks the ring how it stands, only while a tab wants to know, and once for all tabs. */
export class Lookout {
  readonly overview = new Shared(() => this.survey())
  readonly usage = new Shared(() => this.count())
  private readonly node: () => Ringstore
  private mostLeft = 0

  constructor(node: () => Ringstore) {
    this.node = node
  }

  private async survey(): Promise<Overview> {
    const node = this.node()
    // A guest may not survey, and still has a status and files.
    const { members, health } = await node.survey().catch((error: unknown) => {
      return { members: [], health: { state: 'unknown' as const, summary: messageOf(error) } }
    })
    const status = await node.status()
    const left = health.state === 'unknown' ? 0 : health.missingEntries + health.surplusEntries
    this.mostLeft = left === 0 ? 0 : Math.max(left, this.mostLeft)
    const repair = { left, total: this.mostLeft }
    return { status, members: members.map(slimmed), health, repair, nextMs: gapMs(members.length) }
  }

  private async count(): Promise<UsageView> {
    const node = this.node()
    const startedAt = performance.now()
    const { spaces, invites, unheard } = await node.usage()
    // It reads every pin and volume, so where that takes long an open tab asks less often.
    const nextMs = SURVEYS_PER_USAGE * Math.max(gapMs((await node.status()).members), performance.now() - startedAt)
    return { spaces: largest(spaces), invites: largest(invites), unheard: unheard.length, nextMs }
  }
}

/** An answer that is given again while it is on its way, and until its `nextMs` have passed. */
class Shared<Answer extends { nextMs: number }> {
  private readonly ask: () => Promise<Answer>
  private latest: { answer: Promise<Answer>; staleAtMs: number } | undefined

  constructor(ask: () => Promise<Answer>) {
    this.ask = ask
  }

  get(): Promise<Answer> {
    if (this.latest !== undefined && performance.now() < this.latest.staleAtMs) return this.latest.answer
    const latest = (this.latest = { answer: this.ask(), staleAtMs: Infinity })
    latest.answer.then(
      ({ nextMs }) => (latest.staleAtMs = performance.now() + nextMs),
      () => (latest.staleAtMs = 0),
    )
    return latest.answer
  }

  forget(): void {
    this.latest = undefined
  }
}

function gapMs(hosts: number): number {
  return Math.max(SURVEYS.leastGapMs, hosts * SURVEYS.gapPerHostMs)
}

/** Positions are most of a survey, and five digits of one are finer than any screen. */
function slimmed(member: MemberInfo): MemberInfo {
  return { ...member, positions: member.positions.map((position) => Math.floor(position * 1e5) / 1e5) }
}

function largest(rows: UsageRow[]): UsageList {
  return { rows: rows.slice(0, USAGE_ROWS), more: Math.max(0, rows.length - USAGE_ROWS) }
}
