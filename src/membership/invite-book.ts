import { ROLES, type OpenedGrant } from '../access/grant.ts'
import type { Chord } from '../chord/chord.ts'
import { InvalidInputError, NotFoundError, TooLargeError } from '../errors.ts'
import { MAX_LISTED_INVITES, MiB, MINUTE_MS, RESTORE_MS } from '../limits.ts'
import { wireAddress } from '../net/method-codes.ts'
import type { Method } from '../net/rpc.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import type { Member } from '../ring/member.ts'
import type { MetaStore } from '../storage/engine.ts'
import { sample } from '../time/clock.ts'
import { Routine, type Surroundings } from '../time/routine.ts'
import type { InviteInfo } from './api.ts'
import { Listings, type Listing } from './pb/invites.ts'
import { INVITE_BOOK } from './saved-keyring.ts'

const INVITES: Method<Listings, Listings> = {
  ...wireAddress('chord', 'invites'),
  role: 'member',
  request: Listings,
  reply: Listings,
  maxRequestBytes: MiB,
  maxReplyBytes: MiB,
}

/** Changes are passed on at once. This only catches up a host that missed one. */
const COMPARE_MS = MINUTE_MS / 2

/**
 * The ring's invites, of which every member has the whole list. It is not stored as records, because each member has to
 * know every revocation even when it is cut off, and a full ring has to be able to invite.
 */
export class InviteBook {
  readonly routine: Routine
  private readonly listings = new Map<string, Listing>()
  private digest = 0
  /** Invites and revocations that have yet to be passed on. */
  private news = new Set<Listing>()
  /** A neighbour's list may differ from this host's, so the next round compares with all adjacent hosts, not one. */
  private compareWithAll = true

  constructor(
    private readonly surroundings: Surroundings,
    private readonly chord: Chord,
    private readonly store: MetaStore,
    private readonly onRevoked: (invite: InviteInfo) => void,
  ) {
    this.routine = new Routine(surroundings, { everyMs: COMPARE_MS, gatherMs: 20, run: () => this.spread() })
    chord.peers.handle(INVITES, async ({ digest, listings }) => {
      await this.learn(listings)
      if (digest === this.digest) return { digest, listings: [] }
      // The caller may have something that this host lacks.
      this.compareSoon()
      return { digest: this.digest, listings: [...this.listings.values()] }
    })
    chord.onChange(() => this.listings.size > 0 && this.compareSoon())
  }

  async load(): Promise<void> {
    this.merge(Listings.decode((await this.store.getMeta(INVITE_BOOK)) ?? new Uint8Array(0)).listings)
  }

  isRevoked(id: string): boolean {
    return this.listings.get(id)?.revoked === true
  }

  list(): InviteInfo[] {
    return [...this.listings.values()]
      .map((listing) => this.describe(listing))
      .sort((a, b) => a.createdAtMs - b.createdAtMs)
  }

  add(grant: OpenedGrant, name: string): Promise<void> {
    return this.learn([this.listingOf(grant, name)])
  }

  /** Resolves once the hosts next to this one have been told, or have failed to answer. */
  async revoke(target: OpenedGrant | string): Promise<InviteInfo> {
    const found =
      typeof target === 'string' ? this.find(target) : (this.listings.get(target.invite) ?? this.listingOf(target, ''))
    if (!found.revoked && [...this.listings.values()].filter(({ revoked }) => revoked).length >= MAX_LISTED_INVITES)
      throw new TooLargeError(`A ring can have ${MAX_LISTED_INVITES} revoked invites that have not long expired.`)
    const revoked = { ...found, revoked: true }
    await this.learn([revoked])
    await this.spread()
    return this.describe(revoked)
  }

  private find(start: string): Listing {
    const [only, other] = [...this.listings].filter(([id]) => id.startsWith(start))
    if (only === undefined) throw new NotFoundError(`The ring has no invite ${start}. "invite ls" lists them.`)
    if (other !== undefined) throw new InvalidInputError(`Several invites begin with ${start}. Give more of the id.`)
    return only[1]
  }

  private compareSoon(): void {
    this.compareWithAll = true
    this.routine.wake(MINUTE_MS / 120)
  }

  private async spread(): Promise<void> {
    const adjacent = [...this.chord.view.neighbourhood.adjacent.keys()].map(({ member }) => member)
    const [listings, everyone] = [[...this.news], this.compareWithAll || this.news.size > 0]
    this.news = new Set()
    this.compareWithAll = false
    const exchange = async (member: Member): Promise<void> =>
      this.learn((await this.chord.peers.call(member, INVITES, { digest: this.digest, listings })).listings)
    await Promise.allSettled((everyone ? adjacent : sample(this.surroundings.clock, adjacent, 1)).map(exchange))
  }

  private async learn(listings: Listing[]): Promise<void> {
    const fresh = this.merge(listings)
    if (fresh.length === 0) return
    for (const listing of fresh) {
      this.news.add(listing)
      if (listing.revoked) this.onRevoked(this.describe(listing))
    }
    this.routine.wake()
    // A failed save, as on a full disk, is only reported. This host still has the list in memory, and the other members
    // have it on their disks.
    await this.store
      .setMeta(INVITE_BOOK, Listings.encode({ listings: [...this.listings.values()] }))
      .catch(this.surroundings.onError)
  }

  /**
   * Adds invites and revocations to the list, and returns those that were new. When the list is too long, every host
   * drops the same invites: first those long expired, then those not revoked, the oldest first.
   */
  private merge(listings: Listing[]): Listing[] {
    const fresh = listings.filter((listing) => {
      const before = this.listings.get(toHex(listing.id))
      return (before === undefined || (listing.revoked && !before.revoked)) && ROLES[listing.role] !== undefined
    })
    if (fresh.length === 0) return []
    for (const listing of fresh) this.listings.set(toHex(listing.id), { ...listing, id: Uint8Array.from(listing.id) })
    const longAgo = this.surroundings.clock.wallMs() - RESTORE_MS
    const worth = ({ expiresAtMs, revoked }: Listing): number =>
      expiresAtMs !== 0 && expiresAtMs < longAgo ? 0 : revoked ? 2 : 1
    if (this.listings.size > MAX_LISTED_INVITES) {
      const ranked = [...this.listings].sort(
        ([idA, a], [idB, b]) => worth(b) - worth(a) || b.createdAtMs - a.createdAtMs || (idA < idB ? -1 : 1),
      )
      for (const [id] of ranked.slice(MAX_LISTED_INVITES)) this.listings.delete(id)
    }
    this.digest = [...this.listings].reduce(
      (sum, [id, { revoked }]) => (sum + parseInt(id.slice(0, 8), 16) * (revoked ? 3 : 1)) % 2 ** 32,
      0,
    )
    return fresh.filter(({ id }) => this.listings.has(toHex(id)))
  }

  private listingOf({ invite, role, expiresAtMs, quotaBytes, quotaEachBytes }: OpenedGrant, name: string): Listing {
    return {
      id: fromHex(invite),
      role: ROLES.indexOf(role),
      expiresAtMs: expiresAtMs === Infinity ? 0 : expiresAtMs,
      quotaBytes,
      quotaEachBytes,
      createdAtMs: Math.floor(this.surroundings.clock.wallMs()),
      name,
      revoked: false,
    }
  }

  private describe({ id, role, expiresAtMs, revoked, ...rest }: Listing): InviteInfo {
    const expired = expiresAtMs !== 0 && expiresAtMs <= this.surroundings.clock.wallMs()
    const state = revoked ? 'revoked' : expired ? 'expired' : 'valid'
    return { id: toHex(id), role: ROLES[role]!, state, expiresAtMs: expiresAtMs || undefined, ...rest }
  }
}
