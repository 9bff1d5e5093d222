import type { TransportManager } from '@libp2p/interface-internal'
import { isLoopback } from '@libp2p/utils'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { WebSockets } from '@multiformats/multiaddr-matcher'
import { InvalidInputError } from '../errors.ts'

/** Says why none of a ring's addresses can be dialled from here, if that is so. */
export function whyUndialable(
  addresses: Multiaddr[],
  transports: Pick<TransportManager, 'dialTransportForMultiaddr'>,
): InvalidInputError | undefined {
  const fitting = addresses
    .map(firstHop)
    .filter((hop) => hop.toString().startsWith('/dnsaddr/') || transports.dialTransportForMultiaddr(hop) !== undefined)
  if (addresses.length === 0 || !fitting.every(isMixedContent)) return undefined
  if (fitting.length > 0) {
    return new InvalidInputError(
      `A page from https may dial only wss, and this invite has plain WebSockets, such as ${fitting[0]!.toString()}. ` +
        'Give a member a certificate, or put it behind a reverse proxy and give that address with the option "announce", and then make a new invite.',
    )
  }
  const advice =
    'document' in globalThis
      ? 'A browser dials WebSockets: have a member listen on an address that ends in /ws, and make a new invite.'
      : 'Give this libp2p node such a transport, or pass the address of a member that it can dial with the option "bootstrap".'
  return new InvalidInputError(
    `This node has no transport for any address in the invite, such as ${addresses[0]!.toString()}. ${advice}`,
  )
}

/** A relayed address is dialled at its relay. */
function firstHop(address: Multiaddr): Multiaddr {
  const parts = address.getComponents()
  const circuit = parts.findIndex(({ name }) => name === 'p2p-circuit')
  return circuit === -1 ? address : multiaddr(parts.slice(0, circuit))
}

function isMixedContent(address: Multiaddr): boolean {
  const local = isLoopback(address) || address.getComponents()[0]?.value === 'localhost'
  return globalThis.location?.protocol === 'https:' && WebSockets.exactMatch(address) && !local
}
