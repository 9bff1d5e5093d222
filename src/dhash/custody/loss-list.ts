import type { Arc } from '../../ring/id.ts'
import { tagOf } from '../../ring/member.ts'
import type { LossEntry, RoughArc } from '../pb/custody.ts'
import { MAX_ARCS_PER_LOSS, MAX_CLOSED_LOSSES, MAX_OPEN_LOSSES } from './limits.ts'
import { isWellFormed } from './records.ts'

/** `LossEntry.state`, in wire order. A loss only ever moves on to a later one. */
export const LOSS_STATES = ['open', 'recovered', 'acknowledged'] as const
export const [OPEN, RECOVERED, ACKNOWLEDGED] = [0, 1, 2]

export function roughly({ after, through }: Arc): RoughArc {
  return { after: parseInt(after.slice(0, 8), 16), through: parseInt(through.slice(0, 8), 16) }
}

/** The ring's losses. Lists that are merged in any order end up the same. */
export class LossList {
  digest = 0
  /** The open losses of writes that a host missed. Every read looks at them. */
  missed: LossEntry[] = []
  private readonly byId = new Map<string, LossEntry>()

  get(id: string): LossEntry | undefined {
    return this.byId.get(id)
  }

  /** Oldest first. */
  entries(): LossEntry[] {
    return [...this.byId.values()].sort((a, b) => a.foundAtMs - b.foundAtMs || (a.id < b.id ? -1 : 1))
  }

  open(): LossEntry[] {
    return this.entries().filter(({ state }) => state === OPEN)
  }

  /** Gives the entries that are new, or in a new state. */
  merge(entries: LossEntry[]): LossEntry[] {
    const before = new Map(this.byId)
    for (const entry of entries.filter(isValid))
      this.byId.set(entry.id, joined(this.byId.get(entry.id) ?? entry, entry))
    const [open, closed] = [true, false].map((wanted) =>
      this.entries().filter(({ state }) => (state === OPEN) === wanted),
    )
    for (const { id } of [...open!.slice(MAX_OPEN_LOSSES), ...closed!.slice(0, -MAX_CLOSED_LOSSES)])
      this.byId.delete(id)
    const kept = this.entries()
    this.missed = kept.filter(({ state, missed }) => state === OPEN && missed)
    const text = kept.map(({ id, state, foundAtMs, arcs }) => `${id}/${state}/${foundAtMs}/${arcs.map(keyOf).join()}`)
    this.digest = kept.length === 0 ? 0 : tagOf(text.join())
    return kept.filter(({ id, state }) => before.get(id)?.state !== state)
  }
}

function isValid({ id, state, copySet }: LossEntry): boolean {
  return /^[0-9a-f]{16}$/.test(id) && state < LOSS_STATES.length && copySet !== undefined && isWellFormed(copySet)
}

function keyOf({ after, through }: RoughArc): string {
  return `${after}-${through}`
}

function joined(a: LossEntry, b: LossEntry): LossEntry {
  const arcs = [...new Map([...a.arcs, ...b.arcs].map((arc) => [keyOf(arc), arc])).values()]
  return {
    ...a,
    state: Math.max(a.state, b.state),
    foundAtMs: Math.min(a.foundAtMs, b.foundAtMs),
    arcs: arcs.sort((x, y) => x.through - y.through || x.after - y.after).slice(0, MAX_ARCS_PER_LOSS),
  }
}
