import { checkDuration, checkSettings } from '../access/grant.ts'
import { parseSecret } from '../access/identity.ts'
import { parseInvite } from '../access/invite.ts'
import { InvalidInputError } from '../errors.ts'
import {
  DAY_MS,
  LEAST_BANDWIDTH_BYTES_PER_SECOND,
  LEAST_CAPACITY_BYTES,
  MAX_ZONE_LENGTH,
  RESTORE_MS,
} from '../limits.ts'
import { parseAddress } from '../net/addresses.ts'
import { HOST_NAME_RULE, isHostName, isZone } from '../ring/member.ts'
import type { RingstoreInit } from './api.ts'

/** Refuses bad options before anything is created on disk. */
export function checkInit(init: RingstoreInit): void {
  // libp2p needs this too, and without it fails in ways that name nothing.
  if (!('withResolvers' in Promise)) {
    throw new InvalidInputError(
      'Ringstore needs Node 22.13 or later. Run "npm install node@24", and start your program with "npx node".',
    )
  }
  checkSettings(init)
  if (init.secret !== undefined) parseSecret(init.secret)
  if (init.trashMs !== undefined) checkDuration('The trash period', init.trashMs)
  if ((init.trashMs ?? 0) > RESTORE_MS)
    throw new InvalidInputError(`The trash period may be ${RESTORE_MS / DAY_MS} days at most.`)
  checkAtLeast('capacityBytes', init.capacityBytes, LEAST_CAPACITY_BYTES)
  checkAtLeast('localCapacityBytes', init.localCapacityBytes, LEAST_CAPACITY_BYTES)
  checkAtLeast('bandwidthBytesPerSecond', init.bandwidthBytesPerSecond, LEAST_BANDWIDTH_BYTES_PER_SECOND)
  if (init.zone !== undefined && !(typeof init.zone === 'string' && isZone(init.zone.trim())))
    throw new InvalidInputError(`A zone's name is one line of 1 to ${MAX_ZONE_LENGTH} characters.`)
  if (init.name !== undefined && !(typeof init.name === 'string' && isHostName(init.name.trim().normalize())))
    throw new InvalidInputError(`${HOST_NAME_RULE} Change the option "name".`)
  if (init.addressQuotaBytes !== undefined && init.open !== true)
    throw new InvalidInputError(
      'A quota for each address is for a ring that is founded with the option "open". In a closed one, give invites quotas.',
    )
  if (init.invite !== undefined) parseInvite(init.invite)
  for (const address of init.bootstrap ?? []) parseAddress(address)
}

function checkAtLeast(name: string, value: number | undefined, least: number): void {
  if (value === undefined || (typeof value === 'number' && value >= least)) return
  throw new InvalidInputError(`${name} must be a number, and at least ${least}.`)
}
