import { checkSettings } from '../access/grant.ts'
import type { Keyring } from '../access/keyring.ts'
import { RING } from '../access/log/access-log.ts'
import type { Admin } from '../access/log/admins.ts'
import { InvalidInputError, NotAuthorizedError, NotFoundError, UnavailableError } from '../errors.ts'
import { signClaim } from '../membership/admission.ts'
import { fromHex } from '../ring/hash.ts'
import type { Host } from '../ring/member.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import { settleSpaces } from '../spaces/upkeep.ts'
import type { AdminInfo, HostRef } from './access-api.ts'
import {
  ambiguous,
  catchUp,
  checkSince,
  hostsMeantBy,
  isSince,
  labelOf,
  refOf,
  requireAdmin,
  requireClaimed,
  secretOf,
  type RosterParts,
} from './roster-parts.ts'

export async function listAdmins(parts: RosterParts): Promise<AdminInfo[]> {
  await catchUp(parts)
  const admins = parts.access.log.roster.admins?.list ?? []
  return [...new Set(admins.map(({ users }) => users.at(-1)!))].map((user) => infoOf(parts, user))
}

export async function addAdmin(parts: RosterParts, member: string): Promise<AdminInfo> {
  const { exchange, identity } = parts.access
  await catchUp(parts)
  requireAdmin(parts, 'name another')
  const user = userOfMember(parts, member)
  if (requireClaimed(parts).rankOf(user) === undefined)
    await exchange.publish([await exchange.sign(identity(), { appointment: fromHex(user) })])
  return infoOf(parts, user)
}

export async function removeAdmin(
  parts: RosterParts,
  admin: string,
  sinceMs: number | undefined,
  nowMs: number,
): Promise<AdminInfo> {
  const { exchange, identity, log } = parts.access
  checkSince(sinceMs, nowMs)
  await catchUp(parts)
  const ownRank = requireAdmin(parts, 'remove one')
  const admins = requireClaimed(parts)
  const text = String(admin).trim().toLowerCase()
  const byKey = admins.list.find(({ users }) => text.length >= 8 && users.at(-1)!.startsWith(text))
  const user = byKey?.users.at(-1) ?? userOfMember(parts, admin)
  const rank = admins.rankOf(user)
  if (rank === undefined)
    throw new NotFoundError(`The user of ${String(admin).trim()} is no admin. "admin ls" lists them.`)
  if (rank < ownRank)
    throw new NotAuthorizedError('That admin is senior to you. Only an admin can remove itself or its juniors.')
  const isTarget = ({ users }: Admin): boolean => users.includes(user)
  if (admins.list.every(isTarget))
    throw new InvalidInputError('That is the last admin, and nobody could expel a host without one. Add another first.')

  const ended = admins.list.filter(isTarget)
  const users = new Set(ended.flatMap((each) => each.users))
  const kept = log
    .about(RING)
    .filter(
      (statement) =>
        users.has(statement.signer.user) && admins.standing.has(statement) && !isSince(parts, statement, sinceMs),
    )
  if (rank === ownRank && sinceMs !== undefined)
    throw new InvalidInputError('To undo what one of your own devices has decided, expel that device.')
  const dismissal = { keys: ended.map(({ appointment }) => fromHex(appointment.id)) }
  await exchange.publish([await exchange.sign(identity(), { dismissal, keeps: kept.map(({ id }) => fromHex(id)) })])
  return infoOf(parts, user)
}

/**
 * Any member has the ring key, and so could claim the ring. A host follows the first claim that it hears of. So every
 * member has to hear of this one, or a thief could reach one first and keep it.
 */
export async function claimRing(parts: RosterParts & { keyring: Keyring }, spaces: OwnSpaces): Promise<HostRef[]> {
  const { access, chord, keyring } = parts
  const { exchange, log, self } = access
  if (log.settings.open) requireClaimed(parts)
  if (!exchange.isMember) throw new NotAuthorizedError('Only a member can claim the ring, and this node is a client.')
  const members = await chord.members()
  const others = members.filter(({ host }) => host !== self)
  const readings = await Promise.allSettled(others.map((member) => exchange.readFrom(member, [])))
  if (log.roster.claim === undefined) {
    const hosts = members.map(({ host }) => host)
    const away = [
      ...new Set([
        ...others.filter((_, index) => readings[index]!.status === 'rejected').map(({ host }) => host),
        ...hosts.filter((host) => log.roster.admissionsOf(host).length === 0),
        ...chord.awaited(),
      ]),
    ]
    if (away.length > 0) throw notAllThere(parts, away)
    const claim = await signClaim(access, keyring.requireRingKey(), hosts)
    // If two members claim at once, the one that first gets to this host wins.
    const [arbiter] = members.toSorted((a, b) => (a.host < b.host ? -1 : 1))
    if (arbiter!.host !== self) await exchange.send(arbiter!, [claim]).catch(() => exchange.readFrom(arbiter!, []))
    if (log.roster.claim === undefined) await exchange.publish([claim])
  }
  if (log.roster.admins!.rankOf(access.identity().user) === undefined)
    throw new NotAuthorizedError('This ring has an admin already. "admin ls" says who.')
  // It claims the user's spaces from the first release too.
  if ((await settleSpaces(spaces)).obstacles.size > 0) spaces.host.wakeUpkeep()
  return log.roster.hosts().flatMap((host) => (access.doorkeeper.isOut(host) ? [] : refOf(parts, host)))
}

export async function setReplicas(
  parts: RosterParts & { keyring: Keyring },
  spaces: OwnSpaces,
  replicas: number,
  secret: string | undefined,
): Promise<void> {
  const { exchange, identity, log } = parts.access
  checkSettings({ replicas: replicas ?? NaN })
  if (log.settings.open)
    throw new InvalidInputError('An open ring keeps the number of copies that it was founded with.')
  await catchUp(parts)
  requireAdmin(parts, 'change the number of copies')
  const present = log.roster.replicas(parts.keyring.settings.replicas)
  if (replicas === present) return
  const signer = replicas > present ? identity() : await secretOf(spaces, secret)
  if (signer === undefined) {
    throw new NotAuthorizedError(
      'It takes the recovery secret to lower the number of copies, or a stolen device could leave itself with the only one. Give the option "secret".',
    )
  }
  // The latest decision counts, and one from a wrong clock may be dated ahead.
  const afterMs = log.roster.decisions('replicas').at(-1)?.atMs
  await exchange.publish([await exchange.sign(signer, { replicas }, afterMs)])
}

/** The present user of the member that some text means. */
function userOfMember(parts: RosterParts, text: string): string {
  const { log, doorkeeper } = parts.access
  const hosts = hostsMeantBy(parts, String(text))
  if (hosts.length > 1)
    throw ambiguous(
      text,
      hosts.map((host) => labelOf(parts, host)),
    )
  const user = hosts[0] !== undefined && !doorkeeper.isOut(hosts[0]) ? userOfHost(parts, hosts[0]) : undefined
  if (user === undefined)
    throw new NotFoundError(`The ring has no member ${String(text).trim()}. "members" lists them.`)
  return log.lineage(user).at(-1)!
}

/** A host that has recovered a secret has been admitted again, as that user's. */
export function userOfHost({ access }: RosterParts, host: Host): string | undefined {
  const chains = access.log.roster.admissionsOf(host).map(({ subject }) => subject!)
  const signers = new Set(
    access.log.roster
      .admissionsOf(host)
      .flatMap(({ signer, subject }) => (signer.user === subject!.user ? [] : signer.user)),
  )
  const latest = chains.sort((a, b) => b.device!.atMs - a.device!.atMs)
  return (latest.find(({ user }) => !signers.has(user)) ?? latest[0])?.user
}

function infoOf(parts: RosterParts, user: string): AdminInfo {
  const { log, doorkeeper, identity } = parts.access
  const hosts = log.roster.hosts().filter((host) => !doorkeeper.isOut(host) && userOfHost(parts, host) === user)
  return { user, hosts: hosts.map((host) => refOf(parts, host)), self: user === identity().user }
}

function notAllThere(parts: RosterParts, away: Host[]): UnavailableError {
  const names = away.slice(0, 10).map((host) => labelOf(parts, host))
  return new UnavailableError(
    `Every member has to be upgraded and running to claim the ring, and these are not: ${names.join(', ')}. Start them, or "forget" any that is gone or stolen, which leaves it off the roster.`,
  )
}
