// Users, devices and spaces' keys with no node behind them.
import { randomBytes } from 'node:crypto'
import { Identity, UserKeys } from '../../src/access/identity.ts'
import { SpaceKeys } from '../../src/access/space-keys.ts'
import { oldTokenOf } from '../../src/access/space-token.ts'

export function newUser(ringId = Buffer.alloc(32)) {
  return new UserKeys(randomBytes(32), ringId)
}

/** Of two devices, the one with the lower `atMs` is the senior. */
export function newDevice(user = newUser(), atMs = 0) {
  return new Identity(user.certify(randomBytes(32), atMs, true))
}

/** The keys of a public space that has no owner, with which a new device signs. */
export function keysOfSeed(seed, ringId = Buffer.alloc(32)) {
  const device = newDevice()
  return new SpaceKeys(oldTokenOf(ringId, seed, false), () => device)
}
