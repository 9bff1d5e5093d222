// What stands in for a simulated machine's libp2p key and the ring key. Users' and devices' keys are real.

import { equals } from 'uint8arrays/equals'
import { Identity, UserKeys } from '../access/identity.ts'
import type { HostProofs } from '../access/log/statement.ts'
import { keyFromSeed } from '../access/signatures.ts'
import { sha256 } from '../ring/hash.ts'
import type { Host } from '../ring/member.ts'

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
