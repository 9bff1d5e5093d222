import { isLoopback, isPrivate } from '@libp2p/utils'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { toHex } from '../ring/hash.ts'

/**
 * By the multiaddr code of an IP version: the length of an address in bytes, and how many of its leading bytes identify
 * one subscriber (`address`) and one network.
 */
const WIDTHS: Record<number, { whole: number; address: number; network: number }> = {
  0x04: { whole: 4, address: 4, network: 3 },
  0x29: { whole: 16, address: 7, network: 4 },
}

/** Where a peer is, as far as limits go: an IPv4 address and its /24, or an IPv6 /56 and its /32. */
export interface Origin {
  address: string
  network: string
}

/** An address that does not begin with an IP address has none. */
export function originOf({ bytes }: Multiaddr): Origin | undefined {
  const widths = WIDTHS[bytes[0]!]
  if (widths === undefined) return undefined
  const first = Uint8Array.from(bytes.subarray(0, 1 + widths.whole)).fill(0, 1 + widths.network)
  return {
    address: toHex(bytes.subarray(0, 1 + widths.address)),
    network: `${multiaddr(first).getComponents()[0]!.value}/${8 * widths.network}`,
  }
}

/**
 * The origin of a member with these addresses: its first public IP address, or else its first private one, or loopback.
 */
export function originAmong(addresses: Uint8Array[]): Origin | undefined {
  const rank = (address: Multiaddr): number => (isLoopback(address) ? 2 : Number(isPrivate(address)))
  const [best] = addresses
    .map((bytes) => multiaddr(bytes))
    .filter((address) => originOf(address) !== undefined && !address.toString().includes('/p2p-circuit'))
    .sort((a, b) => rank(a) - rank(b))
  return best && originOf(best)
}
