// Commits are made in the order in which they are queued. But the write of a large file can queue its commit only once
// its content is stored, so a later call on the same path could overtake it. Such a call therefore waits for the write,
// and any call that shares a path with a waiting call waits in turn. Transactions have a queue of their own, so one of them
// and an ordinary call could overtake each other too. The later of the two waits for the earlier to finish.

import { raceSignal } from 'race-signal'

/** The paths that a call changes, or depends on. */
export interface TouchedPaths {
  paths: string[]
  /** The call also touches everything under those paths. */
  deep?: boolean
  /** The call has content to store before it can queue its commit. A call that is not slow must queue it at once. */
  slow?: boolean
  /** Its commit is a transaction. */
  transaction?: boolean | undefined
}

/** For each path, a promise that settles when the latest call on it no longer holds others up. */
type Calls = Map<string, Promise<unknown>>

/** Makes one node's writes to a volume take effect in the order in which they were made, whether or not each was awaited. */
export class WriteOrder {
  private readonly aheadOfCommits: Calls = new Map()
  private readonly aheadOfTransactions: Calls = new Map()
  private readonly unfinished: Calls = new Map()

  run<T>(affected: TouchedPaths, signal: AbortSignal | undefined, call: () => Promise<T>): Promise<T> {
    const { paths, slow = false, transaction = false } = affected
    const [ownQueue, otherQueue] = transaction
      ? [this.aheadOfTransactions, this.aheadOfCommits]
      : [this.aheadOfCommits, this.aheadOfTransactions]
    // A slow call first notes the version that it will replace. If an earlier call had not finished by then, its result
    // would look like another writer's. So a slow call waits for earlier calls to finish, not only to be queued.
    const earlier = callsTouching(slow ? this.unfinished : ownQueue, affected)
    const turn = earlier.length === 0 ? undefined : Promise.all(earlier)
    const result = turn === undefined ? call() : turn.then(call)
    const queued = slow ? result : turn
    if (queued !== undefined) track(ownQueue, paths, queued)
    track(otherQueue, paths, result)
    track(this.unfinished, paths, result)
    // A call that has begun ends itself when the signal aborts, as only it knows whether it may have taken effect.
    return turn === undefined ? result : raceSignal(turn, signal).then(() => result)
  }
}

function callsTouching(calls: Calls, { paths, deep = false }: TouchedPaths): Promise<unknown>[] {
  if (calls.size === 0) return []
  const touched = paths.flatMap((path) =>
    path.split('/').map((_name, depth, names) => names.slice(0, depth + 1).join('/')),
  )
  const under = deep ? [...calls.keys()].filter((other) => paths.some((path) => other.startsWith(`${path}/`))) : []
  return [...touched, ...under].flatMap((path) => calls.get(path) ?? [])
}

/** Lists a call under its paths until `until` has settled. */
function track(calls: Calls, paths: string[], until: Promise<unknown>): void {
  const unlist = (): void => {
    for (const path of paths) if (calls.get(path) === settled) calls.delete(path)
  }
  const settled = until.then(unlist, unlist)
  for (const path of paths) calls.set(path, settled)
}
