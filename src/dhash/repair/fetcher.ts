import { QuotaExceededError, TooLargeError } from '../../errors.ts'
import { MAX_BODY_BYTES, MAX_STATE_BYTES, SECOND_MS } from '../../limits.ts'
import { UnreachableError } from '../../net/rpc.ts'
import { fromHex } from '../../ring/hash.ts'
import type { Member } from '../../ring/member.ts'
import { ENTRY_OVERHEAD_BYTES, type Key } from '../../storage/engine.ts'
import { KeyedQueue } from '../../time/keyed-queue.ts'
import { idOf, keyFromBytes } from '../entry.ts'
import type { Holdings } from '../host/holdings.ts'
import type { Payer } from '../host/policy.ts'
import { OverQuotaError } from '../host/quotas.ts'
import { FETCH, STATE, WHOLE } from '../methods.ts'
import type { Parts } from '../parts.ts'
import type { GetReply, Item } from '../pb/dhash.ts'
import { digestOfMembers } from '../placement.ts'
import type { Throttle } from './throttle.ts'

/** While the disk is full, one entry is fetched this often to see whether it still is. */
const FULL_RETRY_MS = 5 * SECOND_MS

/** The entries that a host has reclaimed. Other holders may not have done so yet, and sync must not fetch them back. */
export interface Refuse {
  /** Whether the key could be such an entry. If so, and it has a body, its state is fetched and checked first. */
  mayInclude(key: Key): boolean
  includes(state: Uint8Array): boolean
  /** The state without the parts that this host has let go of for good. It may be left empty. */
  trim(state: Uint8Array, key: Key): Uint8Array
}

/** The terms on which a batch of entries is fetched. */
export interface FetchJob {
  /** Whether this host still has a use for an entry with these successors. */
  wanted(successors: Member[]): boolean
  /** The other host may drop its copy on the strength of the answer. */
  offered: boolean
  /** Who is charged, if the other host's word for that is not to be taken. */
  payer?: Payer | undefined
}

/** The one way in which repair moves data. The receiver pulls, so an entry comes once however many hosts have it. */
export class Fetcher {
  repairedBytes = 0
  private readonly queue = new KeyedQueue()
  /** Set while the disk is full. */
  private retryAt: number | undefined

  constructor(
    private readonly parts: Parts,
    private readonly holdings: Holdings,
    private readonly refuse: Refuse,
    private readonly throttle: Throttle,
  ) {}

  /**
   * Merges another host's entries into this one's, and says of each whether that is done. An entry that fails holds
   * up no other. It throws only when the host stops answering.
   */
  obtain(from: Member, items: Item[], job: FetchJob): Promise<boolean[]> {
    return finishAll(
      items.map(async (item) => {
        const key = keyFromBytes(item.key)
        // An entry of an unknown kind can be neither verified nor merged. False keeps the other host from dropping its
        // copy.
        if (!this.parts.kinds.knows(key)) return false
        try {
          return await this.queue.run(key, () => this.obtainOne(from, key, item, job))
        } catch (error) {
          if (error instanceof UnreachableError) throw error
          if (error instanceof OverQuotaError) return false
          if (error instanceof QuotaExceededError && !this.holdings.room.full)
            this.retryAt = this.parts.clock.now() + FULL_RETRY_MS
          this.parts.onError(error)
          // Two holders' versions of a record may be too large to keep together. Sync can do no more, so it counts that
          // as done, and readers merge them. An offer is not done, since the other host would drop its versions.
          return error instanceof TooLargeError && !job.offered
        }
      }),
    )
  }

  private async obtainOne(from: Member, key: Key, item: Item, job: FetchJob): Promise<boolean> {
    const { ring, peers, placement } = this.parts
    // The size is only the other host's word.
    const claimedBytes = Math.min(item.sizeBytes, MAX_BODY_BYTES + MAX_STATE_BYTES)
    return this.throttle.run(claimedBytes, async () => {
      const here = await this.holdings.has(key, item.digest, job.offered)
      const successors = ring.successors(idOf(key))
      if (!job.wanted(successors)) return false
      if (here === 'same') return true
      if (!this.mayHaveRoom()) return false

      const scopeDigest = digestOfMembers(placement.scope(successors))
      const fetch = (part: number): Promise<GetReply> =>
        peers.call(from, FETCH, { key: fromHex(key), part, scopeDigest })
      const mayRefuse = !job.offered && this.refuse.mayInclude(key)
      if (here === 'none' && mayRefuse && this.parts.kinds.of(key).hasBody) {
        const { state } = await fetch(STATE)
        if (state !== undefined && this.refuse.includes(state)) return true
      }
      if (here === 'none' && !this.holdings.room.fits({ bytes: claimedBytes + ENTRY_OVERHEAD_BYTES, slight: false }))
        return false
      const paidBytes = here === 'none' ? claimedBytes : 0
      await this.throttle.allow(paidBytes)
      const { state: theirs, body, accounts } = await fetch(here === 'none' ? WHOLE : STATE)
      if (theirs === undefined) return false
      if (theirs.length + body.length > paidBytes) await this.throttle.allow(theirs.length + body.length - paidBytes)
      this.repairedBytes += theirs.length + body.length
      const wanted = mayRefuse ? this.refuse.trim(theirs, key) : theirs
      const state = mayRefuse && wanted.length === 0 ? undefined : this.parts.kinds.inForce(key, wanted)
      if (state === undefined) return true
      if (here === 'none' && this.holdings.hasLapsed(key, state)) return true
      const payer = job.payer ?? { accounts: accountsIn(accounts), quotas: [] }
      const flushed = await this.holdings.merge(key, here === 'none' ? { state, body } : { state }, { payer })
      this.retryAt = undefined
      return flushed
    })
  }

  private mayHaveRoom(): boolean {
    const now = this.parts.clock.now()
    if (this.retryAt === undefined) return true
    if (now < this.retryAt) return false
    this.retryAt = now + FULL_RETRY_MS
    return true
  }
}

function accountsIn(text = ''): string[] {
  return [...new Set(text.split(' ').filter((account) => /^[\w:]{1,64}$/.test(account)))]
}

/** Waits for all the jobs, so that none outlives a failure, and then fails with the first that did. */
export async function finishAll<T>(jobs: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(jobs)
  return Promise.all(jobs)
}
