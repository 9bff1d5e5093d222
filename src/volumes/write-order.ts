// Commits are made in the order in which they are queued. A large file can be queued only once its content is stored,
// so the later calls that touch its path have to wait for it, and so do the calls that touch theirs.
import { raceSignal } from 'race-signal'

/** What a call changes, or depends on. */
export interface Reach {
  paths: string[]
  /** It also touches all that is under them. */
  deep?: boolean
  /** It has content to store before it can queue its commit. Any other call has to queue that at once. */
  slow?: boolean
}

/** For each path, the last of some calls. */
type Calls = Map<string, Promise<unknown>>

/** Makes one node's writes to a volume take effect in the order in which they were made, whether or not each was awaited. */
export class WriteOrder {
  private readonly unqueued: Calls = new Map()
  private readonly unfinished: Calls = new Map()

  run<T>(reach: Reach, signal: AbortSignal | undefined, call: () => Promise<T>): Promise<T> {
    const { paths, slow = false } = reach
    // A slow call notes what it is going to replace, and would take an earlier call's work for another writer's.
    const earlier = inReach(slow ? this.unfinished : this.unqueued, reach)
    const turn = earlier.length === 0 ? undefined : Promise.all(earlier)
    const result = turn === undefined ? call() : turn.then(call)
    const queued = slow ? result : turn
    if (queued !== undefined) track(this.unqueued, paths, queued)
    track(this.unfinished, paths, result)
    return raceSignal(result, signal)
  }
}

function inReach(calls: Calls, { paths, deep = false }: Reach): Promise<unknown>[] {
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
