import { InvalidInputError } from '../errors.ts'
import { PAGE_ENTRIES, REPAIR_BUDGET_BYTES, SYNC_MS } from '../limits.ts'
import { UnreachableError } from '../net/rpc.ts'
import { comesBefore, type Arc } from '../ring/id.ts'
import { positionAfter, type Member } from '../ring/member.ts'
import type { Key, Listed } from '../storage/engine.ts'
import { Routine } from '../time/routine.ts'
import { idOf, keyFromBytes } from './entry.ts'
import { finishAll } from './fetcher.ts'
import { OFFER } from './methods.ts'
import type { HostParts } from './parts.ts'
import type { Item } from './pb/dhash.ts'
import { includes, staying } from './placement.ts'
import { toItem } from './reconcile.ts'

/** Lets a burst of hints gather, and a slow holder's own copy arrive. */
const GATHER_MS = 200

export function serveOffers({ ring, placement, fetcher }: HostParts, onSurplus: () => void): void {
  ring.handle(OFFER, async ({ record, items }, caller) => {
    const [from] = await ring.learn([record])
    if (from?.host !== caller.host) throw new InvalidInputError("An offer must come with the caller's own record.")
    if (items.length > PAGE_ENTRIES) throw new InvalidInputError(`An offer may have ${PAGE_ENTRIES} entries.`)
    const wanted = (successors: Member[]): boolean =>
      includes(placement.takers(successors), ring.self!) || includes(placement.keepers(successors), ring.self!)
    const kept = await fetcher.obtain(from, items, { wanted, offered: true })
    const passing = ({ key }: Item): boolean =>
      !includes(placement.keepers(ring.successors(idOf(keyFromBytes(key)))), ring.self!)
    if (items.some((item, index) => kept[index] && passing(item))) onSurplus()
    return { kept }
  })
}

/**
 * Gives entries that this host does not keep to those that do, and then drops them. That covers hints, copies that a
 * joiner has taken over, and everything on a host that is leaving: a copy in the wrong place is its own hint.
 */
export class Handoff {
  readonly routine: Routine
  private surplus: Arc[] = []
  private retrying = false

  constructor(private readonly parts: HostParts) {
    this.routine = new Routine(parts, { everyMs: SYNC_MS, gatherMs: GATHER_MS, run: () => this.run() })
  }

  plan(surplus: Arc[]): void {
    this.surplus = surplus
    this.routine.wake(0)
  }

  /** There is a new entry to hand on. If others are stuck, it waits for their next try. */
  nudge(): void {
    if (!this.retrying) this.routine.wake()
  }

  private async run(): Promise<'again' | void> {
    const { holdings } = this.parts
    let finished = true
    for (const arc of this.surplus) {
      if (holdings.engine.entryCount === 0 || (await holdings.summarize(arc)).count === 0) continue
      let cursor: Key | undefined
      for (let page; (page = await holdings.list(arc, cursor, PAGE_ENTRIES)).length > 0;) {
        while (page.length > 0) {
          // A host at the edge of a list knows the id's owner but not who follows it, so a second try asks the owner.
          const successors = await this.parts.ring.locate(idOf(page[0]!.key), { afresh: this.retrying })
          const batch = takeBatch(page, successors)
          cursor = batch.at(-1)!.key
          if (!(await this.handOver(batch, successors))) finished = false
        }
      }
    }
    this.retrying = !finished
    if (!finished) return 'again'
  }

  /** Says whether all that can be done for now has been. */
  private async handOver(batch: Listed[], successors: Member[]): Promise<boolean> {
    const { ring, placement, holdings } = this.parts
    const self = ring.self!
    const keepers = placement.keepers(successors)
    if (includes(keepers, self)) return true

    // A host that stays drops a copy only for `n` that come before it on the ring, so two hosts never drop for each
    // other. One that leaves cannot wait for a silent holder, and gives that copy to the next host instead.
    const leaving = self.phase === 'leaving'
    const heirs = placement.holders(leaving ? placement.live(successors) : successors)
    const receivers = leaving ? heirs : keepers
    const replies = await Promise.all(receivers.map((member) => this.offer(member, batch)))
    const enough =
      heirs.length >= Math.max(1, leaving ? Math.min(placement.quorum, staying(successors).length) : placement.replicas)
    if (ring.cutOff || !enough || !heirs.every((heir) => includes(receivers, heir)))
      return replies.every((kept) => kept.length > 0)

    const { number } = self
    const allowed = (): boolean =>
      ring.self!.number === number && !ring.cutOff && heirs.every((heir) => ring.stays(heir, idOf(batch[0]!.key)))
    const dropped = await finishAll(
      batch.map(async (listed, index) => replies.every((kept) => kept[index]) && holdings.drop(listed, allowed)),
    )
    return !dropped.includes(false)
  }

  private async offer(to: Member, batch: Listed[]): Promise<boolean[]> {
    const { ring } = this.parts
    try {
      return (await ring.call(to, OFFER, { record: ring.self!.record, items: batch.map(toItem) })).kept
    } catch (error) {
      if (!(error instanceof UnreachableError)) this.parts.onError(error)
      return []
    }
  }
}

/** Takes from the front of a page the entries that share its first one's successors, up to a budget of bytes. */
function takeBatch(page: Listed[], [owner]: Member[]): Listed[] {
  const start = idOf(page[0]!.key)
  const end = positionAfter(owner!, start)
  let bytes = 0
  const count = page.findIndex(
    ({ key, sizeBytes }, index) =>
      ((bytes += sizeBytes) > 2 * REPAIR_BUDGET_BYTES || comesBefore(start, end, idOf(key))) && index > 0,
  )
  return page.splice(0, count === -1 ? page.length : count)
}
