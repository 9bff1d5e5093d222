// Takes a user's keys out of a browser, unless that would lose their spaces.

import { InvalidInputError } from '../errors.ts'
import type { SignOutOptions } from './api.ts'
import type { Home } from './home.ts'
import type { LocalAccess } from './local-access.ts'

export interface SignOutParts {
  home: Pick<Home, 'erase'>
  local: Pick<LocalAccess, 'whileFrozen'>
  /** Whether this device may have the only copy of a recovery secret. */
  secretIsUnsaved(): Promise<boolean>
  /** Runs just before the erasure, while the node still serves. */
  beforeErasing(): Promise<void>
  stop(): Promise<void>
}

export async function signOut(parts: SignOutParts, { force = false, signal }: SignOutOptions): Promise<void> {
  const { erase } = parts.home
  if (erase === undefined)
    throw new InvalidInputError('"signOut" is for browsers. Here, stop the node and delete its dataDir.')
  signal?.throwIfAborted()
  if (!force && (await parts.secretIsUnsaved())) {
    throw new InvalidInputError(
      'This browser may have the only copy of the recovery secret, and its spaces would be lost with it. ' +
        'Have the user save spaces.secret() first, or sign out with the option "force".',
    )
  }
  const eraseUnless = async (hasUnsent: boolean): Promise<void> => {
    if (hasUnsent) {
      throw new InvalidInputError(
        'A local space or volume has writes that are only in this browser, and they would be lost. ' +
          'Wait for its synced() first, or sign out with the option "force".',
      )
    }
    await parts.beforeErasing()
    // If the erasure fails, the node still runs, and the caller can try again.
    await erase()
  }
  await (force ? eraseUnless(false) : parts.local.whileFrozen(eraseUnless))
  await parts.stop()
}
