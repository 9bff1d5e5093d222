import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { InvalidInputError, messageOf } from '../errors.ts'
import type { Host, Member } from '../ring/member.ts'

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

/** How a connection gets to its peer, from best to worst. */
export const PATHS = ['direct', 'webrtc', 'relayed'] as const
export type Path = (typeof PATHS)[number]

export function pathOf(address: Multiaddr): Path {
  const last = address.getComponents().findLast(({ name }) => name === 'webrtc' || name === 'p2p-circuit')
  if (last === undefined) return 'direct'
  return last.name === 'webrtc' ? 'webrtc' : 'relayed'
}

/** The relay that a circuit address goes through, and where that relay is. */
export function relayOf(address: Multiaddr): { host: Host; address: Multiaddr } | undefined {
  if (pathOf(address) !== 'relayed') return undefined
  const relay = address.decapsulate('/p2p-circuit')
  const last = relay.getComponents().at(-1)
  return last?.name === 'p2p' ? { host: last.value!, address: relay } : undefined
}

/** A member that names relays in its record has found that others cannot dial it. */
export function isBehindRelays({ addresses }: Pick<Member, 'addresses'>): boolean {
  return decodeAddresses(addresses).some((address) => pathOf(address) === 'relayed')
}

/** The IP address or DNS name at the front of an address. */
export function machineOf(address: Multiaddr): string {
  return address.getComponents()[0]?.value ?? ''
}
