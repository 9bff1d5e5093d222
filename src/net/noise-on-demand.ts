import type { NoiseComponents } from '@chainsafe/libp2p-noise'
import type { ConnectionEncrypter } from '@libp2p/interface'

/** noise for a node that most peers reach by TLS. Its ciphers take some MiB, and are loaded when a peer first needs them. */
export function noiseOnDemand(components: NoiseComponents): ConnectionEncrypter {
  let loading: Promise<ConnectionEncrypter> | undefined
  const load = (): Promise<ConnectionEncrypter> =>
    (loading ??= import('@chainsafe/libp2p-noise').then(({ noise }) => noise()(components)))
  return {
    protocol: '/noise',
    secureInbound: async (plain, options) => (await load()).secureInbound(plain, options),
    secureOutbound: async (plain, options) => (await load()).secureOutbound(plain, options),
  }
}
