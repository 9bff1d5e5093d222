import type { CID } from 'multiformats/cid'
import { QuotaExceededError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import { Routine, type Surroundings } from '../time/routine.ts'
import { DEFAULT_TTL_MS, MAX_PROVIDED, RENEWAL_CHECK_MS, RENEWALS_AT_ONCE } from './limits.ts'

export interface RenewerInit extends Surroundings {
  announce(cid: CID, signal?: AbortSignal): Promise<unknown>
  /** Stands for this node's present addresses. */
  whereabouts(): string
  stopping: AbortSignal
}

interface Provided {
  cid: CID
  /** By the agreed time, which unlike the monotonic one runs on while the machine sleeps. */
  announcedAtMs: number
  /** Where it was last announced from. It is absent until it has been. */
  whereabouts?: string
  /** The calls of `provide` for it that are under way. */
  callers: number
}

/** Keeps CIDs announced while the node runs, as libp2p expects of `provide`. */
export class Renewer {
  /** In order of the last attempt to renew each, oldest first, so that a round which stops early starves no CID. */
  private readonly provided = new Map<string, Provided>()

  constructor(private readonly init: RenewerInit) {
    const routine = new Routine(init, { everyMs: RENEWAL_CHECK_MS, gatherMs: 0, run: () => this.renew() })
    init.stopping.addEventListener('abort', () => routine.stop())
    if (!init.stopping.aborted) routine.start(RENEWAL_CHECK_MS)
  }

  /** If the first announcement fails, so does this, and the CID is not kept unless another call for it succeeds. */
  async provide(cid: CID, signal?: AbortSignal): Promise<void> {
    const name = nameOf(cid)
    if (!this.provided.has(name) && this.provided.size >= MAX_PROVIDED)
      throw new QuotaExceededError(`A node can provide ${MAX_PROVIDED} CIDs. Provide only the roots of your content.`)
    const entry = this.provided.get(name) ?? { cid, announcedAtMs: 0, callers: 0 }
    this.provided.set(name, entry)
    entry.callers++
    try {
      await this.announce(entry, signal)
    } finally {
      const abandoned = --entry.callers === 0 && entry.whereabouts === undefined
      if (abandoned && this.provided.get(name) === entry) this.provided.delete(name)
    }
  }

  /** The last announcement is left to expire. */
  cancel(cid: CID): void {
    this.provided.delete(nameOf(cid))
  }

  private async renew(): Promise<void> {
    const { clock, onError, stopping } = this.init
    const whereabouts = this.init.whereabouts()
    // If the time has been put back since an announcement, that announcement is dated in the future, and readers may
    // ignore it. So it is due when its date is far from now in either direction.
    const isSpent = ({ announcedAtMs }: Provided): boolean =>
      Math.abs(clock.wallMs() - announcedAtMs) >= DEFAULT_TTL_MS / 2
    const due = [...this.provided].filter(([, entry]) => isSpent(entry) || entry.whereabouts !== whereabouts)
    while (due.length > 0 && !stopping.aborted) {
      const batch = due.splice(0, RENEWALS_AT_ONCE).filter(([name, entry]) => this.provided.get(name) === entry)
      const results = await Promise.allSettled(
        batch.map(([name, entry]) => {
          this.provided.delete(name)
          this.provided.set(name, entry)
          return this.announce(entry)
        }),
      )
      const failures = results.filter((result) => result.status === 'rejected')
      // The ring is likely out of reach, so the rest wait for the next round.
      if (failures.length > 0 && failures.length === batch.length) return onError(failures[0]!.reason)
    }
  }

  private async announce(entry: Provided, signal?: AbortSignal): Promise<void> {
    const fresh = { whereabouts: this.init.whereabouts(), announcedAtMs: this.init.clock.wallMs() }
    await this.init.announce(entry.cid, signal)
    Object.assign(entry, fresh)
  }
}

function nameOf({ multihash }: CID): string {
  return toHex(multihash.bytes)
}
