// Removes what a user has stored, and takes that back.

import { userOfPurge } from '../access/log/purges.ts'
import { hostOf } from '../access/log/statement.ts'
import { InvalidInputError, NotAuthorizedError, NotFoundError } from '../errors.ts'
import { fromHex } from '../ring/hash.ts'
import { hostsNamed, type Member } from '../ring/member.ts'
import type { NodeParts } from './node-parts.ts'
import { catchUp, labelOf, refOf, requireAdmin, type RosterParts } from './roster-parts.ts'
import type { Purged, PurgeOptions, Unpurged, UserInfo } from './usage-api.ts'
import { admissionsByUser, describeUser, hasLeft, isStaying, presentUser } from './usage-owners.ts'
import { storedSpaces, type StoredSpace } from './usage.ts'

const LEAST_KEY_DIGITS = 8
const MAX_LISTED = 10

export async function purge(
  parts: RosterParts & NodeParts<'placement'>,
  given: string,
  { dryRun = false, signal }: PurgeOptions,
): Promise<Purged> {
  const { exchange, identity, log } = parts.access
  const text = cleaned(given)
  await catchUp(parts)
  requireAdmin(parts, 'purge a user')
  if (!exchange.isMember)
    throw new NotAuthorizedError('Only a member can see what a user stores, and this node is a client. Purge from one.')

  const { spaces, unheard, complete } = await storedSpaces(parts, signal)
  const user =
    findUser(
      parts,
      text,
      spaces.flatMap(({ owner }) => owner ?? []),
    ) ?? notFound(text, spaces)
  const admissions = admissionsByUser(parts).get(user) ?? []
  const owner = describeUser(parts, user, admissions)
  checkMayPurge(parts, owner)
  const owned = spaces.filter((space) => space.owner === user)
  const size = { spaces: owned.length, bytes: Math.round(owned.reduce((sum, { bytes }) => sum + bytes, 0)), complete }
  if (dryRun || owner.purged) return { ...owner, ...size, unheard: unheard.map((host) => refOf(parts, host)) }

  const left = [...new Set(admissions.map(hostOf))].filter((host) => hasLeft(parts, host))
  const body = { purge: { user: fromHex(user), admissions: admissions.map(({ id }) => fromHex(id)), left } }
  // One that is dated like a purge that has been taken back would be that same statement.
  const afterMs = log.roster.decisions('purge').findLast((each) => userOfPurge(each) === user)?.atMs
  signal?.throwIfAborted()
  const untold = await exchange.publish([await exchange.sign(identity(), body, afterMs)])
  return { ...describeUser(parts, user, admissions), ...size, unheard: refsOf(parts, untold) }
}

/** Any admin may take back any purge, since the worst that can come of that is a leak of space. */
export async function unpurge(parts: RosterParts, given: string): Promise<Unpurged> {
  const { exchange, identity } = parts.access
  const text = cleaned(given)
  await catchUp(parts)
  requireAdmin(parts, 'take a purge back')
  const byUser = Map.groupBy(exchange.purges.standing(), (each) => presentUser(parts, userOfPurge(each)))
  const user = findUser(parts, text, [...byUser.keys()], (each) => byUser.has(each))
  if (user === undefined) throw new NotFoundError(`No user ${text} has been purged. "usage" shows who has.`)
  const keys = byUser.get(user)!.map(({ id }) => fromHex(id))
  const untold = await exchange.publish([await exchange.sign(identity(), { unpurge: { keys } })])
  return { ...describeUser(parts, user, admissionsByUser(parts).get(user)), unheard: refsOf(parts, untold) }
}

function cleaned(given: string): string {
  const text = typeof given === 'string' ? given.trim() : ''
  if (text !== '') return text
  throw new InvalidInputError(
    'Give the key of the user, as "usage" shows it, or the name or peer id of one of its hosts.',
  )
}

/** The user whose key begins with the text, or who has or had a host that it names. `owners` have data, and may have no host. */
function findUser(
  parts: RosterParts,
  text: string,
  owners: string[],
  counts: (user: string) => boolean = () => true,
): string | undefined {
  const admissions = admissionsByUser(parts)
  const users = [...new Set([...admissions.keys(), ...owners])].filter(counts).flatMap((user) => {
    const hosts = (admissions.get(user) ?? []).map(hostOf).map((host) => ({ host, name: refOf(parts, host).name }))
    const [named] = hostsNamed(hosts, text)
    const byKey = text.length >= LEAST_KEY_DIGITS && user.startsWith(text.toLowerCase())
    return byKey || named !== undefined ? [{ user, host: named?.host }] : []
  })
  if (users.length <= 1) return users[0]?.user
  // A host that has recovered a secret has had two users, and the first usually owns nothing.
  const [only, ...others] = users.filter(({ user }) => owners.includes(user))
  if (only?.host !== undefined && others.length === 0 && users.every(({ host }) => host === only.host)) return only.user
  const listed = users
    .slice(0, MAX_LISTED)
    .map(({ user }) => `${user.slice(0, 16)} (${describeUser(parts, user, admissions.get(user)).state})`)
  throw new InvalidInputError(
    `${JSON.stringify(text)} could mean ${users.length} users: ${listed.join(', ')}. Give the key of one.`,
  )
}

function notFound(text: string, spaces: StoredSpace[]): never {
  const space = spaces.find(({ id }) => text.length >= LEAST_KEY_DIGITS && id.startsWith(text.toLowerCase()))
  if (space === undefined) {
    throw new NotFoundError(
      `This node knows no user or host ${text}. "usage" shows whose each space is: give at least ${LEAST_KEY_DIGITS} digits of that key.`,
    )
  }
  throw new InvalidInputError(
    space.owner === undefined
      ? `${text} is a space with no owner, so it cannot be purged. Such are the shared space, and a space from the first release that nobody has claimed.`
      : `${text} is a space, and a purge takes all the spaces of a user. Its owner is ${space.owner.slice(0, 16)}.`,
  )
}

function checkMayPurge(parts: RosterParts, { state, hosts, self }: UserInfo): void {
  if (self)
    throw new InvalidInputError('That is this node\'s own user. Use "volume rm" and "space rm" for what it stores.')
  if (state === 'admin')
    throw new InvalidInputError('That user is an admin, and cannot be purged. "admin rm" ends that.')
  const staying = hosts.filter(({ peerId }) => isStaying(parts, peerId)).map(({ peerId }) => labelOf(parts, peerId))
  if (staying.length === 0) return
  throw new InvalidInputError(
    `That user still has hosts on the roster: ${staying.slice(0, MAX_LISTED).join(', ')}. Have each "leave", or "expel" it, first.`,
  )
}

function refsOf(parts: RosterParts, members: Member[]): Purged['unheard'] {
  return members.map(({ host }) => refOf(parts, host))
}
