// What stands in for a simulated machine's libp2p key, the ring key and HPKE. Users' and devices' keys are real.

import { equals } from 'uint8arrays/equals'
import { Cipher } from '../access/cipher.ts'
import { Identity, UserKeys, wrapKeyOf } from '../access/identity.ts'
import type { HostProofs } from '../access/log/statement.ts'
import { keyFromSeed } from '../access/signatures.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { Host } from '../ring/member.ts'
import { unlessForeign } from '../spaces/epoch-keys.ts'

export const RING_KEY = keyFromSeed(sha256('ring'))
export const RING_ID = RING_KEY.publicKey.raw
/** The recovery secret of the person whose devices the machines are. */
export const SECRET = sha256('secret')

/** No simulated thief forges these, so a hash does for a signature. */
export function hostProofs(self: Host): HostProofs {
  return {
    prove: async (chain) => sha256(self, chain),
    isHostsOwn: async ({ host, chain, hostProof }) => equals(hostProof, sha256(host, chain)),
    admit: async (host) => sha256('admitted ', host),
    isAdmitted: async (host, ringProof) => equals(ringProof, sha256('admitted ', host)),
  }
}

/** Signs for every machine in the scenarios that have no users. */
export const COMMON_IDENTITY = new Identity(new UserKeys(SECRET, RING_ID).certify(sha256('device'), 0, false))

/**
 * Stands in for HPKE, whose random keys would give a seed another history each time. No simulated thief breaks it. It
 * remembers what it has wrapped for whom, so that a check can give a thief every key that was ever meant for it.
 */
export class Wrapping {
  private readonly wrapped = new Map<string, Uint8Array[]>()

  readonly wrap = async (wrapKey: Uint8Array, place: string, key: Uint8Array): Promise<Uint8Array> => {
    this.wrapped.set(toHex(wrapKey), [...this.keysFor(wrapKey), key])
    return new Cipher(wrapKey).seal(place, key)
  }

  readonly unwrap = async (wrapSeed: Uint8Array, place: string, wrapped: Uint8Array): Promise<Uint8Array | undefined> =>
    unlessForeign(() => new Cipher(wrapKeyOf(wrapSeed)).open(place, wrapped))

  keysFor(wrapKey: Uint8Array): Uint8Array[] {
    return this.wrapped.get(toHex(wrapKey)) ?? []
  }
}
