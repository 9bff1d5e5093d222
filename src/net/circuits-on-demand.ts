import type { CircuitRelayTransportComponents } from '@libp2p/circuit-relay-v2'
import { transportSymbol, type Transport } from '@libp2p/interface'
import { Circuit } from '@multiformats/multiaddr-matcher'
import { InvalidInputError } from '../errors.ts'

/** The circuit transport for a browser client, loaded at its first dial. A page that can dial every member never loads it. */
export function circuitsOnDemand(components: CircuitRelayTransportComponents): Transport {
  let transport: Transport | undefined
  return {
    [transportSymbol]: true,
    [Symbol.toStringTag]: 'circuits',
    dialFilter: (addresses) => addresses.filter((address) => Circuit.exactMatch(address)),
    listenFilter: () => [],
    createListener() {
      throw new InvalidInputError('A client does not listen.')
    },
    async dial(address, options) {
      const { circuits } = await import('./libp2p-patches/circuits.ts')
      return (transport ??= circuits(components)).dial(address, options)
    },
  }
}
