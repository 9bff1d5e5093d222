// What the calls that change the roster share: finding the host that a person means, and signing as an admin.

import { parseSecret, UserKeys } from '../access/identity.ts'
import { RING } from '../access/log/access-log.ts'
import type { Admins } from '../access/log/admins.ts'
import type { Statement } from '../access/log/statement.ts'
import type { Chord } from '../chord/chord.ts'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import type { InviteBook } from '../membership/invite-book.ts'
import type { NodeAccess } from '../membership/node-access.ts'
import { hostLabel, hostsNamed, type Host } from '../ring/member.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import type { HostRef } from './access-api.ts'

const MAX_LISTED = 10

export interface RosterParts {
  access: NodeAccess
  chord: Chord
  /** Only a member of a closed ring has one. */
  inviteBook: InviteBook | undefined
}

export function refOf({ chord }: Pick<RosterParts, 'chord'>, host: Host): HostRef {
  return { peerId: host, name: chord.view.table.get(host)?.member.name }
}

export function labelOf(parts: RosterParts, host: Host): string {
  return hostLabel({ host, name: refOf(parts, host).name }, 'full')
}

/** A node that has been expelled gets no answer, and has to act on what it knows. */
export async function catchUp({ access }: RosterParts): Promise<void> {
  await access.exchange.follow(access.exchange.isMember ? [] : [RING])
}

/** The hosts that some text may mean. Those that are out or gone count only if no other matches. */
export function hostsMeantBy(parts: RosterParts, text: string): Host[] {
  const { access, chord } = parts
  const { table } = chord.view
  const known = new Set([
    ...access.log.roster.hosts(),
    ...[...table.hosts(), ...table.goneHosts()].map(({ member }) => member.host),
  ])
  const matches = hostsNamed(
    [...known].map((host) => ({ host, name: refOf(parts, host).name })),
    text,
  ).map(({ host }) => host)
  const onRoster = matches.filter((host) => !access.doorkeeper.isOut(host))
  // A machine that has been set up afresh has the name of the host that it was. Either may be meant, so both count.
  const notLeft = onRoster.filter((host) => table.get(host)?.member.phase !== 'left')
  return [notLeft, onRoster, matches].find(({ length }) => length > 0) ?? []
}

export function ambiguous(text: string, labels: string[]): InvalidInputError {
  const rest = labels.length > MAX_LISTED ? ', and others' : ''
  return new InvalidInputError(
    `${JSON.stringify(text)} could mean ${labels.length} nodes: ${labels.slice(0, MAX_LISTED).join(', ')}${rest}. Give the id of one.`,
  )
}

export function requireClaimed({ access: { log } }: RosterParts): Admins {
  if (log.settings.open) throw new InvalidInputError('Anyone can join an open ring, so it has no roster and no admins.')
  if (log.roster.admins !== undefined) return log.roster.admins
  throw new InvalidInputError(
    'This ring is from the first release, and has no admin yet. Run "admin claim" on one of its members.',
  )
}

/** The rank of this node's user. `what` completes "Only an admin can ...". */
export function requireAdmin(parts: RosterParts, what: string): number {
  const rank = requireClaimed(parts).rankOf(parts.access.identity().user)
  if (rank === undefined) throw new NotAuthorizedError(`Only an admin can ${what}. "admin ls" says who is one.`)
  return rank
}

/** The recovery secret of this node's user: the one that is given, or else the one that the device keeps, if it does. */
export async function secretOf({ host }: OwnSpaces, given: string | undefined): Promise<UserKeys | undefined> {
  if (given === undefined) return host.user().keys()
  const keys = new UserKeys(parseSecret(given), host.ringId())
  if (keys.chain.user === host.user().identity.user) return keys
  throw new NotAuthorizedError(
    "That is not the recovery secret of this node's user. To make this node its device, recover it first.",
  )
}

export function checkSince(sinceMs: number | undefined, nowMs: number): void {
  if (sinceMs === undefined || (Number.isFinite(sinceMs) && sinceMs <= nowMs)) return
  throw new InvalidInputError('The option "sinceMs" is a time in the past, in milliseconds as Date.now() gives them.')
}

/** A thief can date a statement as it likes, but cannot change when this node first saw it. */
export function isSince({ access }: RosterParts, statement: Statement, sinceMs: number | undefined): boolean {
  return sinceMs !== undefined && Math.max(statement.atMs, access.log.seenAtMs(statement)) >= sinceMs
}
