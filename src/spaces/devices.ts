// The list of a user's devices, which are the grants of the home space.

import type { ListOptions } from '../pins/api.ts'
import type { ListedGrant } from './grant-book.ts'
import type { Keychain } from './keychain.ts'

/** What a device says of itself. */
export interface DeviceLabel {
  peerId?: string | undefined
  name?: string | undefined
  /** The id of the invite that a client uses, which a thief would have too. */
  invite?: string | undefined
  /** It has the recovery secret, and has not heard that this is saved. */
  keepsSecret?: string | undefined
  /** When it erased its keys. A thief can say so too, so the device stays on the list. */
  signedOutAtMs?: string | undefined
}

export type ListedDevice = ListedGrant & { about: DeviceLabel }

/**
 * Puts this device on the list, so that it is given each new key. A node that keeps nothing has a new device at each
 * start, and is given the secret each time, so it stays off.
 */
export async function listThisDevice(keychain: Keychain, w?: number, again = false): Promise<void> {
  const { host, user, home } = keychain
  if (!host.remembers() || (user.device.listed && !again)) return
  const { chain } = home.keys.signer()
  const earlier = again ? await home.grants.read(chain.author.device) : undefined
  const keepsSecret = !user.device.secretSaved && (await user.storedKeys()) !== undefined ? 'yes' : undefined
  await home.owner!.register(
    {
      ...(await keychain.describe(chain, { ...host.describeDevice(), keepsSecret })),
      versions: earlier?.versions ?? [],
    },
    w,
  )
  await user.update({ listed: true })
}

export async function markSignedOut(keychain: Keychain): Promise<void> {
  const { host, user, home, identity } = keychain
  const listed = user.device.listed ? await home.grants.read(identity.device) : undefined
  if (listed === undefined) return
  const { label } = await keychain.describe(listed.chain, { ...host.describeDevice(), signedOutAtMs: host.wallMs() })
  await home.grants.write({ ...listed, label })
}

/** The oldest first. Expelled ones are among them. */
export async function listDevices(keychain: Keychain, options: ListOptions): Promise<ListedDevice[]> {
  const devices: ListedDevice[] = []
  for (const grant of await keychain.home.grants.list(options))
    devices.push({ ...grant, about: await keychain.labelOf(grant) })
  return devices
}
