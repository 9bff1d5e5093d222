import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { InvalidInputError, messageOf } from '../errors.ts'
import type { Host } from '../ring/member.ts'

/** Reads an address that a user gave. */
export function parseAddress(text: string): Multiaddr {
  try {
    const address = multiaddr(text.trim())
    if (address.getComponents().length === 0) throw new Error('it is empty')
    // Values such as ports are checked only when the address is encoded.
    return multiaddr(address.bytes)
  } catch (error) {
    throw new InvalidInputError(
      `${JSON.stringify(text)} is not a multiaddr such as /ip4/192.0.2.1/tcp/4737: ${messageOf(error)}.`,
    )
  }
}

/** Reads the addresses in a record or an invite, less those that this version cannot parse. */
export function decodeAddresses(addresses: Uint8Array[], host?: Host): Multiaddr[] {
  return addresses.flatMap((bytes) => {
    try {
      return [host === undefined ? multiaddr(bytes) : multiaddr(bytes).encapsulate(`/p2p/${host}`)]
    } catch {
      return []
    }
  })
}

/** A host's own addresses as they go into its record: without the peer id, which the record already implies. */
export function encodeAddresses(addresses: Multiaddr[], host: Host): Uint8Array[] {
  return addresses.map(
    (address) => multiaddr(address.getComponents().filter(({ name, value }) => name !== 'p2p' || value !== host)).bytes,
  )
}
