import { isLoopback, isPrivate } from '@libp2p/utils'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { toHex } from '../ring/hash.ts'

/** By the code of an IP version: the bytes that tell one subscriber from another, and one network from another. */
const WIDTHS: Record<number, { address: number; network: number }> = {
  0x04: { address: 4, network: 3 },
  0x29: { address: 7, network: 4 },
}

/** Where a peer is, as far as limits go: an IPv4 address and its /24, or an IPv6 /56 and its /32. */
export interface Origin {
  address: string
  network: string
}

/** An address that does not begin with an IP address has none. */
export function originOf({ bytes }: Multiaddr): Origin | undefined {
  const widths = WIDTHS[bytes[0]!]
  const start = (length: number): string => toHex(bytes.subarray(0, 1 + length))
  return widths && { address: start(widths.address), network: start(widths.network) }
}

/** That of a member record: its first public IP address, or else its first private one, or else loopback. */
export function originAmong(addresses: Uint8Array[]): Origin | undefined {
  const rank = (address: Multiaddr): number => (isLoopback(address) ? 2 : Number(isPrivate(address)))
  const [best] = addresses
    .map((bytes) => multiaddr(bytes))
    .filter((address) => originOf(address) !== undefined && !address.toString().includes('/p2p-circuit'))
    .sort((a, b) => rank(a) - rank(b))
  return best && originOf(best)
}
