import { fromString } from 'uint8arrays/from-string'
import { checkDuration, checkQuota, openGrant, ROLES } from '../access/grant.ts'
import { formatInvite, isInvite, parseInvite } from '../access/invite.ts'
import type { Keyring } from '../access/keyring.ts'
import type { Chord } from '../chord/chord.ts'
import { isLive } from '../chord/sighting.ts'
import { InvalidInputError, NotAuthorizedError, UnavailableError } from '../errors.ts'
import { MAX_ADDRESSES, MEMBER_INVITE_MS } from '../limits.ts'
import { decodeAddresses, isBehindRelays, relayOf } from '../net/addresses.ts'
import { fromHex } from '../ring/hash.ts'
import type { Member } from '../ring/member.ts'
import { sample, type Clock } from '../time/clock.ts'
import type { InviteInfo, InviteOptions } from './api.ts'
import type { InviteBook } from './invite-book.ts'
import type { NodeAccess } from './node-access.ts'

/** An invite names this many members, so that it outlasts the one that made it. */
const INVITE_HOSTS = 4
const MAX_NAME_BYTES = 64
/** How much of the id of the ring's claim an invite has. Its user then accepts no other claim. */
const CLAIM_BYTES = 16

interface Inviter {
  chord: Pick<Chord, 'view' | 'self'>
  clock: Clock
  keyring: Keyring
  /** Only a member of a closed ring has one. */
  inviteBook: InviteBook | undefined
  access: Pick<NodeAccess, 'log' | 'identity'>
}

export async function invite(
  { chord, clock, keyring, inviteBook, access }: Inviter,
  options: InviteOptions,
): Promise<string> {
  const { role = 'member', expiresInMs, quotaEachBytes, name = '' } = options
  const { quotaBytes = role === 'guest' ? 0 : undefined } = options
  checkTerms({ ...options, role, name }, keyring.open)
  const others = chord.view.table.hosts().filter((known) => isLive(known) && known.member !== chord.self)
  const members = [chord.self ?? [], sample(clock, others, others.length).map(({ member }) => member)].flat()
  const hidden = (member: Member): number => Number(member.addresses.length === 0 || isBehindRelays(member))
  const addresses = members
    .sort((a, b) => hidden(a) - hidden(b))
    .slice(0, INVITE_HOSTS)
    .flatMap((member) => entryAddressesOf(member, chord))
  if (addresses.length === 0) throw new UnavailableError('This node knows no member that listens on any address.')
  const expiresAtMs =
    Math.floor(clock.wallMs()) + (expiresInMs ?? (role === 'member' && !keyring.open ? MEMBER_INVITE_MS : Infinity))
  const terms = { role, expiresAtMs, quotaBytes, quotaEachBytes }
  const { claim } = access.log.roster
  const maker = keyring.open
    ? undefined
    : { key: access.identity().key, claim: claim && fromHex(claim.id).subarray(0, CLAIM_BYTES) }
  const issued = await keyring.issue(terms, addresses.slice(0, 2 * MAX_ADDRESSES), maker)
  await inviteBook?.add(await openGrant(keyring.ring, issued.grant), name)
  return formatInvite(issued)
}

export function listInvites(inviter: Inviter): InviteInfo[] {
  return bookOf(inviter).list()
}

export async function revoke(inviter: Inviter, target: string): Promise<InviteInfo> {
  const book = bookOf(inviter)
  if (isInvite(target)) return book.revoke(await openGrant(inviter.keyring.ring, parseInvite(target).grant))
  const id = String(target)
    .replace(/[\s\p{Quotation_Mark}]/gu, '')
    .toLowerCase()
  if (/^[\da-f]{4,16}$/.test(id)) return book.revoke(id)
  throw new InvalidInputError(
    'Give the invite itself, or at least the first 4 digits of its id. "invite ls" lists the ids.',
  )
}

function bookOf({ inviteBook, keyring }: Inviter): InviteBook {
  if (keyring.open)
    throw new InvalidInputError('Anyone can join an open ring, so it keeps no list of invites and revokes none.')
  if (inviteBook !== undefined) return inviteBook
  throw new NotAuthorizedError('Only a member can list or revoke invites, and this node is a client.')
}

function checkTerms({ role, expiresInMs, quotaBytes, quotaEachBytes, name }: InviteOptions, open: boolean): void {
  if (!ROLES.includes(role!))
    throw new InvalidInputError(
      `An invite's role is ${ROLES.toReversed().join(', ')}, and not ${JSON.stringify(role)}.`,
    )
  if (expiresInMs !== undefined) checkDuration("An invite's lifetime", expiresInMs)
  checkQuota('quotaBytes', quotaBytes)
  checkQuota('quotaEachBytes', quotaEachBytes)
  if (typeof name !== 'string' || fromString(name).length > MAX_NAME_BYTES || /\p{Cc}/u.test(name))
    throw new InvalidInputError(`An invite's name is one line of up to ${MAX_NAME_BYTES} bytes.`)
  const limited = (quotaBytes ?? quotaEachBytes) !== undefined
  if (open && (limited || role === 'guest'))
    throw new InvalidInputError('An open ring has no guests, and its one quota is that for each address.')
  if (limited && role === 'member')
    throw new InvalidInputError(
      'A member stores for others, so no quota can hold it. Set the option "role" to writer or guest.',
    )
  if (quotaEachBytes !== undefined && quotaEachBytes > (quotaBytes ?? -1))
    throw new InvalidInputError(
      'A quota for each needs a quota for all that is at least as large. Give that with the option "quotaBytes".',
    )
}

/**
 * The addresses of a member that are worth putting in an invite. The ring's own relays serve only nodes that are
 * already admitted, so a newcomer could not use an address that goes through one. Those addresses are left out.
 */
function entryAddressesOf({ addresses, host }: Member, { view }: Inviter['chord']): Uint8Array[] {
  return decodeAddresses(addresses).flatMap((address) => {
    const relay = relayOf(address)
    if (relay === undefined) return [address.bytes]
    return view.table.get(relay.host) === undefined ? [address.encapsulate(`/p2p/${host}`).bytes] : []
  })
}
