// Shuts a member or a device out.

import { bySeniority } from '../access/log/own-devices.ts'
import { NotAuthorizedError } from '../errors.ts'
import { fromHex } from '../ring/hash.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import { settleSpaces } from '../spaces/upkeep.ts'
import type { Expelled, ExpelOptions } from './access-api.ts'
import { Review } from './expulsion-review.ts'
import { checkMayExpel, findTarget } from './expulsion-target.ts'
import { catchUp, checkSince, refOf, secretOf, type RosterParts } from './roster-parts.ts'

export async function expel(
  parts: RosterParts,
  spaces: OwnSpaces,
  given: string,
  options: ExpelOptions,
): Promise<Expelled> {
  const { exchange, identity, log } = parts.access
  const { host } = spaces
  checkSince(options.sinceMs, host.wallMs())
  const secret = await secretOf(spaces, options.secret)
  await catchUp(parts)
  await exchange.follow([identity().user])
  const target = await findTarget(parts, spaces, given)
  checkMayExpel(parts, target)

  const review = new Review(parts, target, options, host.wallMs())
  const held = await review.lookAtSpaces(spaces)
  review.checkAllFound()
  const { own, hosts, peerId, name, user } = target
  const canStrikeBack =
    own !== undefined && secret === undefined && bySeniority(own.device, identity().chain.device) < 0
  const report = {
    peerId,
    name,
    user,
    own: own !== undefined,
    member: hosts.length > 0,
    ...review.findings,
    heldTokens: held,
    hadSecret: target.hadSecret === true,
    canStrikeBack,
  }
  if (options.dryRun === true) return { ...report, unheard: [], unfinished: [] }

  const expulsion = {
    ownDevice: own?.bytes,
    hosts,
    devices: target.devices.map(fromHex),
    invites: review.endedInvites.map(fromHex),
  }
  // Of this user's expulsions of one target the latest decides, and an earlier one may be dated ahead.
  const earlier = own === undefined ? log.roster.expulsionOf(hosts[0]!) : log.expulsionOf(own)
  const statement = await exchange.sign(secret ?? identity(), { expulsion, keeps: review.keeps() }, earlier?.atMs)
  const unheard = await exchange.publish([statement]).catch((error: unknown) => {
    if (!(error instanceof NotAuthorizedError) || own === undefined || secret !== undefined) throw error
    throw new NotAuthorizedError(
      'That device has expelled this one, and outranks it. Give the recovery secret, with the option "secret".',
    )
  })
  // An expulsion ends the invites of a host. Those of a client take a member to revoke.
  for (const id of hosts.length === 0 ? review.endedInvites : []) await parts.inviteBook?.revoke(id)
  return {
    ...report,
    unheard: unheard.map((member) => refOf(parts, member.host)),
    unfinished: own === undefined ? [] : await renewKeys(spaces),
  }
}

async function renewKeys(spaces: OwnSpaces): Promise<Expelled['unfinished']> {
  const { obstacles } = await settleSpaces(spaces)
  if (obstacles.size > 0) spaces.host.wakeUpkeep()
  await spaces.lists.keychain.home.owner!.outlastLeases()
  return [...obstacles].map(([space, { message }]) => ({ space, reason: message }))
}
