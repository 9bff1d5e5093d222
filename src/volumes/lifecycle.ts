// Applies a volume's lifecycle rules. A scan of one state finds the keys that seem to have something due. Each is then
// judged again in the transaction that removes it, so a put, a tag or a rule that has come in between is respected. A
// put that is concurrent with the transaction survives too, as a removal ends only the versions that it has read.

import { codeOf } from '../errors.ts'
import { sameCell } from '../tables/diff.ts'
import { dateOf, type Change, type Draft } from '../tables/draft.ts'
import { agesFromMs, type LateArrival } from '../tables/late-arrivals.ts'
import type { Tree } from '../tables/tree.ts'
import type { RingClock } from '../time/ring-clock.ts'
import { counted } from '../words.ts'
import type { Item } from './item.ts'
import { endOf, LIFECYCLE_KEY, lifecycleIn, rulesFor, type Lifecycle } from './lifecycle-rules.ts'
import { EXPIRY } from './limits.ts'
import { KeyCursor } from './list-versions.ts'
import { noteOf } from './notes.ts'
import { removals } from './object-rows.ts'
import type { Expired, LifecycleRule, Uploads } from './objects-api.ts'
import { discards } from './remove-versions.ts'
import type { VolumeStore } from './store.ts'
import { UploadCalls } from './uploads.ts'
import { currentVersions, idOf, latestAt, versionsOf } from './version-rows.ts'

/** Judges the versions in one state of the volume. */
class Judge {
  constructor(
    private readonly lifecycle: Lifecycle,
    private readonly clock: RingClock,
    private readonly tree: Tree,
    private readonly arrivals: LateArrival[],
    private readonly draft?: Draft,
  ) {}

  /** An object's age counts from the commit that wrote its row. Its `mtimeMs` is whatever its writer chose. */
  async hasExpired(key: string): Promise<boolean> {
    const versions = await currentVersions(this.tree, key)
    const [current] = versions
    if (current === undefined || (current.type === 'folder' && !current.keyed)) return false
    const sinceMs = Math.max(...versions.map((version) => this.writtenMs(version)))
    return (await this.rulesFor(current)).some((rule) => this.isPast(rule, sinceMs))
  }

  /** The ids of a key's old versions that are due, or of a delete marker that has nothing left to hide. */
  async oldVersionsDue(key: string): Promise<Set<string>> {
    const due = new Set<string>()
    const latest = await latestAt(this.tree, key)
    if (latest === undefined) return due
    let [newer, isAlone] = [0, true]
    let successor = latest
    for await (const item of versionsOf(this.tree, key)) {
      if (idOf(item) === idOf(latest)) continue
      isAlone = false
      // A file that lost a race is shown as a conflict copy, so to those who use the volume as a folder it is not old.
      if (item.keptAt === undefined && !item.keyed) continue
      // A kept version's row was written when it was replaced. Nothing was written when a delete marker was replaced, or
      // when a version lost a race, so those go by the row of the version after them.
      const isDated = item.keptAt !== undefined && !item.deleted
      const sinceMs = Math.max(this.writtenMs(item), isDated ? 0 : this.writtenMs(successor))
      successor = item
      const isDue = ({ expireOldAfterMs, keepOldVersions = 0 }: LifecycleRule): boolean =>
        newer >= keepOldVersions && isOlder(this.clock, sinceMs, expireOldAfterMs)
      if ((await this.rulesFor(item)).some(isDue)) due.add(idOf(item))
      if (due.size === EXPIRY.versionsPerKey) break
      if (!item.deleted) newer++
    }
    if (!isAlone || !latest.deleted) return due
    const removes = (rule: LifecycleRule): boolean =>
      rule.removeLoneMarkers === true || this.isPast(rule, this.writtenMs(latest))
    return (await this.rulesFor(latest)).some(removes) ? due.add(idOf(latest)) : due
  }

  private writtenMs({ dot }: Item): number {
    return agesFromMs(this.arrivals, dot!)
  }

  private isPast({ expireAfterMs, expireAtMs }: LifecycleRule, sinceMs: number): boolean {
    // A clock that jumps passes a date at once. So a date is taken as an age of the rule, which has to be proven.
    const setAtMs = dateOf(this.lifecycle.cell.dot)
    const hasPassed = (atMs: number): boolean =>
      atMs <= this.clock.wallMs() && this.clock.provenAgeMs(setAtMs) >= atMs - setAtMs
    return (expireAtMs !== undefined && hasPassed(expireAtMs)) || isOlder(this.clock, sinceMs, expireAfterMs)
  }

  private rulesFor(item: Item): Promise<LifecycleRule[]> {
    return rulesFor(this.lifecycle.rules, item, () => noteOf(this.tree, item, 'tags', this.draft))
  }
}

/** Applies the rules in the background, and tells the node's user what went, even if it then fails. */
export async function expireAndSay(
  store: VolumeStore,
  name: string,
  say: ((message: string) => void) | undefined,
  signal: AbortSignal | undefined,
): Promise<void> {
  const expired = { objects: 0, versions: 0, uploads: 0 }
  try {
    await applyLifecycle(store, signal, expired)
  } finally {
    const { objects, versions, uploads } = expired
    const counts = Object.entries({ object: objects, 'old version': versions, 'unfinished upload': uploads })
    const what = counts.flatMap(([noun, count]) => (count === 0 ? [] : [counted(count, noun)])).join(', ')
    if (what !== '') say?.(`Lifecycle rules have expired ${what} in the volume ${JSON.stringify(name)}.`)
  }
}

/** It counts in `expired` as it goes. */
export async function applyLifecycle(
  store: VolumeStore,
  signal: AbortSignal | undefined,
  expired: Expired = { objects: 0, versions: 0, uploads: 0 },
): Promise<Expired> {
  const { rows, lateArrivals } = (await store.reading(signal, {})).state
  const lifecycle = await lifecycleIn(rows)
  if (lifecycle === undefined) return expired
  const { clock } = store.table
  const rules = lifecycle.rules.filter(({ disabled }) => disabled !== true)
  expired.uploads = await abortUploads(rules, new UploadCalls(store), clock, signal)

  /** Commits what `decide` gives, unless the rules have been changed. Returns how many things that has removed. */
  async function transact(exact: boolean, decide: (judge: Judge, tree: Tree) => Promise<[Change[], number]>) {
    const { result } = await store.commitWithResult(
      signal,
      async (_view, draft) => {
        const tree = await draft.rowsWithGaps()
        const cell = (await tree.get(LIFECYCLE_KEY))?.cells[0]
        if (cell === undefined || !sameCell(cell, lifecycle!.cell)) return { changes: [], result: 0 }
        const [changes, count] = await decide(new Judge(lifecycle!, clock, tree, draft.state.lateArrivals, draft), tree)
        return { changes, result: count }
      },
      { transaction: true, frees: true, exact },
    )
    return result
  }

  async function expireCurrent(key: string): Promise<void> {
    const count = await transact(false, async (judge, tree) =>
      (await judge.hasExpired(key)) ? [await removals(tree, [key]), 1] : [[], 0],
    )
    expired.objects += count
  }

  async function expireOld(key: string): Promise<void> {
    let count: number
    do {
      count = await transact(true, async (judge, tree) => {
        const ids = await judge.oldVersionsDue(key)
        return [await discards(tree, key, ids), ids.size]
      })
      expired.versions += count
    } while (count === EXPIRY.versionsPerKey)
  }

  // Transactions that are begun together share a commit.
  const batch = { steps: [] as (() => Promise<void>)[], removals: 0 }
  async function flush(): Promise<void> {
    batch.removals = 0
    await Promise.all(batch.steps.splice(0).map((step) => step()))
  }
  const judge = new Judge(lifecycle, clock, rows, lateArrivals)
  for (const prefix of prefixesToScan(rules)) {
    const keys = new KeyCursor(rows, prefix)
    for (let next = await keys.next(); next !== undefined; next = await keys.next()) {
      signal?.throwIfAborted()
      const key = next
      const [old, isExpired] = [(await judge.oldVersionsDue(key)).size, await judge.hasExpired(key)]
      if (old > 0) batch.steps.push(() => expireOld(key))
      if (isExpired) batch.steps.push(() => expireCurrent(key))
      batch.removals += old + Number(isExpired)
      if (batch.removals >= EXPIRY.removalsAtOnce) await flush()
    }
  }
  await flush()
  return expired
}

async function abortUploads(
  rules: LifecycleRule[],
  uploads: Uploads,
  clock: RingClock,
  signal: AbortSignal | undefined,
): Promise<number> {
  if (rules.every(({ abortUploadsAfterMs }) => abortUploadsAfterMs === undefined)) return 0
  const due = (await uploads.list({ signal })).filter(({ key, createdAtMs }) =>
    rules.some((rule) => key.startsWith(rule.prefix ?? '') && isOlder(clock, createdAtMs, rule.abortUploadsAfterMs)),
  )
  let aborted = 0
  async function abort({ id }: { id: string }): Promise<void> {
    try {
      await uploads.abort(id, { signal })
      aborted++
    } catch (error) {
      // It has been completed or aborted meanwhile.
      if (codeOf(error) !== 'ENOENT') throw error
    }
  }
  while (due.length > 0) await Promise.all(due.splice(0, EXPIRY.removalsAtOnce).map(abort))
  return aborted
}

function isOlder(clock: RingClock, sinceMs: number, periodMs: number | undefined): boolean {
  return periodMs !== undefined && clock.provenAgeMs(sinceMs) >= endOf(sinceMs, periodMs) - sinceMs
}

/** The prefixes of the rules that are about objects, less those that lie within another. */
function prefixesToScan(rules: LifecycleRule[]): string[] {
  const prefixes: string[] = []
  const aboutObjects = rules.filter(
    (rule) => (rule.expireAfterMs ?? rule.expireAtMs ?? rule.expireOldAfterMs) !== undefined || rule.removeLoneMarkers,
  )
  for (const prefix of aboutObjects.map((rule) => rule.prefix ?? '').sort())
    if (prefixes.length === 0 || !prefix.startsWith(prefixes.at(-1)!)) prefixes.push(prefix)
  return prefixes
}
