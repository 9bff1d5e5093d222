// A host's name as its member record carries it. Every node reads those records, even a public page with a guest
// invite, and a machine's name often has its owner's in it. So the name is encrypted under a key that guests lack.

import { fromString } from 'uint8arrays/from-string'
import { isHostName, type Host } from '../ring/member.ts'
import { Cipher, deriveKey } from './cipher.ts'
import type { Keyring } from './keyring.ts'

type Keys = Pick<Keyring, 'sharedSeed'>

export function sealName(keys: Keys, host: Host, name: string | undefined): Uint8Array | undefined {
  return name === undefined ? undefined : cipherOf(keys)?.seal(host, fromString(name))
}

/** A name that is unreadable or unfit is ignored. The ring needs the record to find the host's data. */
export function openName(keys: Keys, host: Host, sealed: Uint8Array | undefined): string | undefined {
  const cipher = sealed && cipherOf(keys)
  if (sealed === undefined || cipher === undefined) return undefined
  try {
    const name = new TextDecoder('utf-8', { fatal: true }).decode(cipher.open(host, sealed))
    return isHostName(name) ? name : undefined
  } catch {
    return undefined
  }
}

function cipherOf({ sharedSeed }: Keys): Cipher | undefined {
  return sharedSeed && new Cipher(deriveKey(sharedSeed, 'host names'))
}
