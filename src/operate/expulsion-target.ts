// Works out which device and which hosts a person means to expel, and whether this node may.

import type { Chain } from '../access/chain.ts'
import { hostOf } from '../access/log/statement.ts'
import { InvalidInputError, NotAuthorizedError, NotFoundError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import { hostsNamed, type Host } from '../ring/member.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import { userOfHost } from './admins.ts'
import { ownDevices, type OwnDevice } from './own-devices.ts'
import {
  ambiguous,
  hostsMeantBy,
  labelOf,
  refOf,
  requireAdmin,
  requireClaimed,
  type RosterParts,
} from './roster-parts.ts'

const LEAST_ID_DIGITS = 8

export interface Target {
  peerId: string | undefined
  name?: string | undefined
  user: string | undefined
  hosts: Host[]
  /** The keys of the devices that those hosts run on, or that of a client. */
  devices: string[]
  /** If it is a device of this node's own user, its chain. */
  own: Chain | undefined
  /** The ids of the invites that it came with. */
  invites: string[]
  hadSecret?: boolean
}

export async function findTarget(parts: RosterParts, spaces: OwnSpaces, given: string): Promise<Target> {
  const text = typeof given === 'string' ? given.trim() : ''
  if (text === '') throw new InvalidInputError('Give the name or the peer id of the node to expel.')
  // A member can be expelled even if the list of devices cannot be read, as when a thief has expelled this node.
  const { listed, obstacle } = await ownDevices(parts, spaces, {})
  const ofUser = listed
    .filter((device) => isMeant(device, text))
    .map((device) => ({ ...deviceTarget(parts, device), hadSecret: device.about.keepsSecret !== undefined }))
  const ofRing = hostsMeantBy(parts, text).map((host) => hostTarget(parts, host))
  const distinct: Target[] = [...ofUser, ...ofRing.filter((target) => !ofUser.some((own) => isSame(target, own)))]
  const exact = distinct.filter(({ hosts }) => hosts.includes(text))
  const inForce = distinct.filter((target) => !isOut(parts, target))
  const [only, ...others] = [exact, inForce].find(({ length }) => length > 0) ?? distinct
  if (only === undefined)
    throw (
      obstacle ?? new NotFoundError(`This node knows no member or device ${text}. "members" and "devices" list them.`)
    )
  if (others.length === 0) return only
  throw ambiguous(
    text,
    [only, ...others].map(({ hosts: [host], devices }) =>
      host === undefined ? `the device ${devices[0]!.slice(0, 16)}` : labelOf(parts, host),
    ),
  )
}

export function checkMayExpel(parts: RosterParts, { hosts, devices, own, user }: Target): void {
  const { self, identity, log, doorkeeper } = parts.access
  if (hosts.includes(self) || devices.includes(identity().device))
    throw new InvalidInputError('That is this node. To take it out of the ring, run "leave".')
  if (own !== undefined && (hosts.length === 0 || log.settings.open)) return
  const admins = requireClaimed(parts)
  if (log.roster.hosts().every((host) => hosts.includes(host) || doorkeeper.isOut(host)) && !doorkeeper.isOut(self))
    throw new InvalidInputError("That is the ring's last member, and all its data would go with it. Add another first.")
  if (own !== undefined) return
  const ownRank = requireAdmin(parts, "expel another user's node")
  if (user !== undefined && (admins.rankOf(user) ?? Infinity) < ownRank)
    throw new NotAuthorizedError('That node belongs to an admin who is senior to you, so only that admin can expel it.')
}

function isMeant({ chain, about: { peerId = '', name } }: OwnDevice, text: string): boolean {
  return (
    (text.length >= LEAST_ID_DIGITS && chain.author.device.startsWith(text.toLowerCase())) ||
    hostsNamed([{ host: peerId, name }], text).length > 0
  )
}

function hostTarget(parts: RosterParts, host: Host): Target {
  const { log, identity } = parts.access
  const admissions = log.roster.admissionsOf(host)
  return {
    ...refOf(parts, host),
    user: userOfHost(parts, host),
    hosts: [host],
    devices: [...new Set(admissions.map(({ subject }) => subject!.author.device))],
    own: admissions.findLast(({ subject }) => subject!.user === identity().user)?.subject,
    invites: admissions.flatMap(({ body }) =>
      body.admission!.invite === undefined ? [] : toHex(body.admission!.invite),
    ),
  }
}

function deviceTarget(parts: RosterParts, { chain, about }: OwnDevice): Target {
  const { device } = chain.author
  const [admission] = parts.access.log.roster.admissionsOfDevice(device)
  if (admission !== undefined) return { ...hostTarget(parts, hostOf(admission)), own: chain }
  const { peerId, name, invite } = about
  return {
    peerId,
    name,
    user: chain.user,
    hosts: [],
    devices: [device],
    own: chain,
    invites: /^[\da-f]{16}$/.test(invite ?? '') ? [invite!] : [],
  }
}

function isSame(host: Target, own: Target): boolean {
  // An open ring has no roster to say which device a host runs on.
  return host.devices.length === 0 ? host.peerId === own.peerId : host.devices.some((key) => own.devices.includes(key))
}

function isOut({ access }: RosterParts, { own, hosts }: Target): boolean {
  return own === undefined
    ? hosts.every((host) => access.doorkeeper.isOut(host))
    : access.log.expulsionOf(own) !== undefined
}
