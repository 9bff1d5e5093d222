// The ring's invites, as the access log lists them.

import { ROLES, type OpenedGrant } from '../access/grant.ts'
import type { Identity } from '../access/identity.ts'
import { INVITES, inviteTopic, type AccessLog } from '../access/log/access-log.ts'
import { actorOf } from '../access/log/roster.ts'
import type { Statement } from '../access/log/statement.ts'
import type { Listing } from '../access/pb/authority.ts'
import { InvalidInputError, NotAuthorizedError, NotFoundError } from '../errors.ts'
import type { Caller } from '../net/rpc.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import type { Clock } from '../time/clock.ts'
import type { InviteInfo } from './api.ts'
import type { LogExchange } from './log-exchange.ts'

/** Listings of format 1 come by the thousand in one statement, and each call of a client looks its own up. */
const listingsById = new WeakMap<Statement, Map<string, Listing>>()

function listingsOf({ body }: Statement): Listing[] {
  return body.invite === undefined ? body.oldInvites!.listings : [body.invite]
}

function listingIn(statement: Statement, id: string): Listing {
  if (!listingsById.has(statement))
    listingsById.set(statement, new Map(listingsOf(statement).map((listing) => [toHex(listing.id), listing])))
  return listingsById.get(statement)!.get(id)!
}

export function isMakerKnown(log: AccessLog, maker: string | undefined): boolean {
  return maker === undefined || log.settings.open || log.roster.admissionsOfDevice(maker).length > 0
}

/** The actor whose standing an invite rests on, if it rests on anyone's. */
export function makerInGoodStanding(log: AccessLog, id: string, maker: string): string | undefined {
  const { roster } = log
  const listing = log
    .about(inviteTopic(id))
    .find(({ signer, body }) => signer.author.device === maker && !body.invite?.revoked)
  return roster
    .admissionsOfDevice(maker)
    .map(({ subject }) => actorOf(subject!))
    .find((actor) => roster.upholds(actor, listing))
}

/** Refuses an invite that has been taken back. Its expiry is left to the caller. */
export function checkInvite(log: AccessLog, pass: Caller): void {
  const { invite, maker } = pass
  const refuse = (why: string): never => {
    throw new NotAuthorizedError(`${why} Ask a member for a new one.`)
  }
  if (!isMakerKnown(log, maker) || (log.settings.open && maker !== undefined))
    refuse('The invite was not made by a member of this ring.')
  const standing = log.about(inviteTopic(invite!)).filter((statement) => log.stands(statement))
  if (standing.some((statement) => listingIn(statement, invite!).revoked)) refuse('The invite has been revoked.')
  if (log.roster.hasEnded(invite!)) refuse('The invite has been revoked, as a node that came with it was expelled.')
  if (maker !== undefined && makerInGoodStanding(log, invite!, maker) === undefined)
    refuse('The invite has been revoked, as the member that made it was expelled.')
  // An expelled member still has the ring key and its own, and could sign an invite that stays again, on other terms.
  const { roster } = log
  const makerIsIn =
    maker === undefined
      ? roster.claim === undefined
      : roster.admissionsOfDevice(maker).some(({ subject }) => roster.upholds(actorOf(subject!), undefined))
  if (!makerIsIn && !standing.some((statement) => hasTerms(pass, listingIn(statement, invite!))))
    refuse("The invite is not on the ring's list.")
}

function hasTerms(pass: Caller, listing: Listing): boolean {
  return (
    (pass.mayJoin === true ? 'member' : pass.role) === ROLES[listing.role] &&
    pass.expiresAtMs === (listing.expiresAtMs || Infinity) &&
    pass.quotaBytes === listing.quotaBytes &&
    pass.quotaEachBytes === listing.quotaEachBytes
  )
}

/** A member's calls on the list of invites. */
export class InviteBook {
  constructor(
    private readonly exchange: LogExchange,
    private readonly identity: () => Identity,
    private readonly clock: Clock,
  ) {}

  list(): InviteInfo[] {
    return [...this.listings().values()]
      .map((listing) => this.describe(listing))
      .sort((a, b) => a.createdAtMs - b.createdAtMs)
  }

  async add(grant: OpenedGrant, name: string): Promise<void> {
    await this.exchange.record([await this.exchange.sign(this.identity(), { invite: this.listingOf(grant, name) })])
  }

  /** Resolves once every member has been told, or has failed to answer. */
  async revoke(target: OpenedGrant | string): Promise<InviteInfo> {
    const found =
      typeof target === 'string'
        ? this.find(target)
        : (this.listings().get(target.invite) ?? this.listingOf(target, ''))
    const revoked = { ...found, revoked: true }
    await this.exchange.publish([await this.exchange.sign(this.identity(), { invite: revoked })])
    return this.describe(revoked)
  }

  /** An invite whose maker has been expelled is listed as revoked. */
  private listings(): Map<string, Listing> {
    const { log } = this.exchange
    const listings = new Map<string, Listing>()
    for (const statement of log.about(INVITES)) {
      const stands = log.stands(statement)
      for (const listing of listingsOf(statement)) {
        const id = toHex(listing.id)
        const earlier = listings.get(id)
        if (ROLES[listing.role] === undefined || (!stands && (listing.revoked || earlier !== undefined))) continue
        const revoked = !stands || listing.revoked || earlier?.revoked === true || log.roster.hasEnded(id)
        listings.set(id, { ...(earlier ?? listing), revoked })
      }
    }
    return listings
  }

  private find(start: string): Listing {
    const [only, other] = [...this.listings()].filter(([id]) => id.startsWith(start))
    if (only === undefined) throw new NotFoundError(`The ring has no invite ${start}. "invite ls" lists them.`)
    if (other !== undefined) throw new InvalidInputError(`Several invites begin with ${start}. Give more of the id.`)
    return only[1]
  }

  private listingOf({ invite, role, expiresAtMs, quotaBytes, quotaEachBytes }: OpenedGrant, name: string): Listing {
    return {
      id: fromHex(invite),
      role: ROLES.indexOf(role),
      expiresAtMs: expiresAtMs === Infinity ? 0 : expiresAtMs,
      quotaBytes,
      quotaEachBytes,
      createdAtMs: Math.floor(this.clock.wallMs()),
      name,
      revoked: false,
    }
  }

  private describe({ id, role, expiresAtMs, revoked, ...rest }: Listing): InviteInfo {
    const expired = expiresAtMs !== 0 && expiresAtMs <= this.clock.wallMs()
    const state = revoked ? 'revoked' : expired ? 'expired' : 'valid'
    return { id: toHex(id), role: ROLES[role]!, state, expiresAtMs: expiresAtMs || undefined, ...rest }
  }
}
