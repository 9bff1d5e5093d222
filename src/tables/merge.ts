import { compare } from 'uint8arrays/compare'
import { coverage } from '../records/versions.ts'
import { toHex } from '../ring/hash.ts'
import type { Cell, Chunks, Dot, Row } from './chunks.ts'
import { diff, sameCell } from './diff.ts'
import { edit } from './edit.ts'
import { DEFAULT_GRACE_MS, MAX_ROOT_ACTORS } from './limits.ts'
import type { Root } from './pb/tables.ts'
import { Tree } from './tree.ts'

/** A root, or several merged. */
export interface State extends Omit<Root, 'rows' | 'history'> {
  rows: Tree
  history: Tree
}

/** Whether each of two roots has seen a commit. */
type Seen = Record<'here' | 'there', (dot: Dot) => boolean>

export function stateOf(chunks: Chunks, root?: Root): State {
  const blank = {
    context: [],
    keepMs: 0,
    graceMs: DEFAULT_GRACE_MS,
    generation: 0,
    generationAtMs: 0,
    pins: [],
    littered: false,
    keepSetAtMs: 0,
    graceSetAtMs: 0,
    unwalked: [],
    walkedAtMs: 0,
  }
  return { ...blank, ...root, rows: new Tree(chunks, root?.rows), history: new Tree(chunks, root?.history) }
}

/** For each actor its highest counter, and the latest time at which it was named. The most recent come first. */
export function joinDots(dots: Dot[]): Dot[] {
  const byActor = new Map<string, Dot>()
  for (const dot of dots) {
    const name = toHex(dot.actor)
    const { counter, atMs } = byActor.get(name) ?? dot
    byActor.set(name, { actor: dot.actor, counter: Math.max(counter, dot.counter), atMs: Math.max(atMs, dot.atMs) })
  }
  return [...byActor.values()].sort((a, b) => b.atMs - a.atMs).slice(0, MAX_ROOT_ACTORS)
}

/** Merges concurrent roots row by row, in memory. The same roots give the same rows in any order. */
export async function mergeStates(states: State[]): Promise<State> {
  // The root that was collected last is the one that is sure to be whole.
  const [first, ...others] = states.toSorted(
    (a, b) => b.generation - a.generation || b.walkedAtMs - a.walkedAtMs || a.pins.length - b.pins.length,
  )
  let merged = first!
  for (const other of others) {
    const seen = { here: coverage(merged.context), there: coverage(other.context) }
    // The later change of a setting stands, and of two at one moment that which keeps more.
    const { keepMs, keepSetAtMs } =
      (other.keepSetAtMs - merged.keepSetAtMs || other.keepMs - merged.keepMs) > 0 ? other : merged
    const { graceMs, graceSetAtMs } =
      (other.graceSetAtMs - merged.graceSetAtMs || other.graceMs - merged.graceMs) > 0 ? other : merged
    merged = {
      ...merged,
      keepMs,
      keepSetAtMs,
      graceMs,
      graceSetAtMs,
      unwalked: mergeUnwalked(merged, other, seen),
      rows: await mergeTrees(merged.rows, other.rows, seen),
      history: await mergeTrees(merged.history, other.history, seen),
      context: joinDots([...merged.context, ...other.context]),
      pins: [...new Set([...merged.pins, ...other.pins])],
      littered: merged.littered || other.littered,
    }
  }
  return merged
}

/** They merge as cells do. A root of another generation has written under another pin, and so adds its own commit. */
function mergeUnwalked(ours: State, theirs: State, seen: Seen): Dot[] {
  const listed = { here: coverage(ours.unwalked), there: coverage(theirs.unwalked) }
  return joinDots([
    ...ours.unwalked.filter((dot) => listed.there(dot) || !seen.there(dot)),
    ...theirs.unwalked.filter((dot) => listed.here(dot) || !seen.here(dot)),
    ...(theirs.pins[0] === ours.pins[0] ? [] : theirs.context.slice(0, 1)),
  ])
}

async function mergeTrees(ours: Tree, theirs: Tree, seen: Seen): Promise<Tree> {
  const rows: Row[] = []
  // A chunk from a commit that this side has seen holds nothing new to it.
  for await (const { key, before, after } of diff(ours, theirs, ({ dot }) => dot !== undefined && seen.here(dot))) {
    const kept = before.filter((cell) => after.some((other) => sameCell(cell, other)) || !seen.there(cell.dot))
    const added = after.filter((cell) => !before.some((other) => sameCell(cell, other)) && !seen.here(cell.dot))
    if (added.length > 0 || kept.length < before.length)
      rows.push({ key, cells: [...kept, ...added].sort(latestFirst) })
  }
  return edit(ours, rows)
}

function latestFirst({ dot: a }: Cell, { dot: b }: Cell): number {
  return b.atMs - a.atMs || compare(b.actor, a.actor)
}
