import { publicKeyFromProtobuf, publicKeyToProtobuf } from '@libp2p/crypto/keys'
import type { PrivateKey } from '@libp2p/interface'
import { peerIdFromPublicKey } from '@libp2p/peer-id'
import type { Keyring } from './keyring.ts'
import type { HostProofs } from './log/statement.ts'
import { Signed } from './pb/access.ts'
import { decoding, sign, verify } from './signatures.ts'

/** Makes and checks the signatures of an admission that are by a host's libp2p key, or by the ring key. */
export function createHostProofs(keyring: Keyring, hostKey: PrivateKey): HostProofs {
  return {
    prove: async (chain) =>
      Signed.encode({
        payload: publicKeyToProtobuf(hostKey.publicKey),
        signature: await sign(hostKey, 'device of host', chain),
      }),
    async isHostsOwn({ host, chain, hostProof }) {
      const { payload, signature } = decoding('An admission', () => Signed.decode(hostProof))
      const key = decoding('An admission', () => publicKeyFromProtobuf(payload))
      return peerIdFromPublicKey(key).toString() === host && verify(key, 'device of host', chain, signature)
    },
    admit: (host) => keyring.admit(host),
    isAdmitted: (host, ringProof) => verify(keyring.ring, 'admission', host, ringProof),
  }
}
