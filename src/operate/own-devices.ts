// The devices of this node's user, as far as the node can find them.

import type { Chain } from '../access/chain.ts'
import { RING } from '../access/log/access-log.ts'
import { hostOf } from '../access/log/statement.ts'
import { NotAuthorizedError } from '../errors.ts'
import type { ListOptions } from '../pins/api.ts'
import { listDevices, type DeviceLabel } from '../spaces/devices.ts'
import { asObstacle } from '../spaces/space-owner.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import type { DeviceInfo } from './access-api.ts'
import { refOf, type RosterParts } from './roster-parts.ts'

export interface OwnDevice {
  chain: Chain
  about: DeviceLabel
}

/**
 * A device that has been expelled cannot read the user's list, and a thief may have done that. Nor can any,
 * if a thief has expelled most hosts. So those that the access log names are taken too. `obstacle` says why some may be missing.
 */
export async function ownDevices(
  parts: RosterParts,
  spaces: OwnSpaces,
  { signal }: ListOptions,
): Promise<{ listed: OwnDevice[]; obstacle: Error | undefined }> {
  const { log, identity } = parts.access
  let obstacle: Error | undefined
  const note = (error: unknown): [] => {
    obstacle = asObstacle(error)
    return []
  }
  const lists = await spaces.listsInUse()
  const onList =
    lists === undefined ? [] : await listDevices(lists.keychain, { signal, onIncomplete: note }).catch(note)
  const { chain: self, user } = identity()
  const inLog = [...log.about(user), ...log.about(RING)]
    .flatMap(({ signer, subject }) => (subject === undefined ? [signer] : [signer, subject]))
    .filter((chain) => chain.device !== undefined && chain.user === user)

  const found = new Map<string, OwnDevice>()
  const all = [
    ...onList,
    { chain: self, about: spaces.host.describeDevice() },
    ...inLog.map((chain) => ({ chain, about: {} })),
  ]
  for (const { chain, about } of all) {
    const { device } = chain.author
    // The roster knows a member's host, whatever the device says of itself.
    const [admission] = log.roster.admissionsOfDevice(device)
    const host = admission && refOf(parts, hostOf(admission))
    const label: DeviceLabel = about
    if (!found.has(device)) found.set(device, { chain, about: { ...label, ...host, name: host?.name ?? label.name } })
  }
  return { listed: [...found.values()].sort((a, b) => a.chain.device!.atMs - b.chain.device!.atMs), obstacle }
}

export async function devices(parts: RosterParts, spaces: OwnSpaces, options: ListOptions): Promise<DeviceInfo[]> {
  const { log, identity, exchange } = parts.access
  await exchange.follow([identity().user])
  const { listed, obstacle } = await ownDevices(parts, spaces, options)
  if (obstacle !== undefined && !(obstacle instanceof NotAuthorizedError)) throw obstacle
  return listed.map(({ chain, about: { peerId, name, signedOutAtMs, keepsSecret } }) => {
    const { key, atMs } = chain.device!
    const member = log.roster.admissionsOfDevice(key).length > 0
    const expelled = log.expulsionOf(chain) !== undefined
    return {
      id: key,
      peerId,
      name,
      addedAtMs: atMs,
      self: key === identity().device,
      member,
      expelled,
      signedOut: signedOutAtMs !== undefined,
      keepsSecret: keepsSecret !== undefined,
    }
  })
}
