import type { Multiaddr } from '@multiformats/multiaddr'
import { WebSockets } from '@multiformats/multiaddr-matcher'
import { InvalidInputError } from '../errors.ts'
import { parseAddress } from '../net/addresses.ts'

/** Reads an address to give to others, and refuses one that nobody could dial. */
export function parseAnnounced(text: string, onlySecureSockets: boolean): Multiaddr {
  const address = parseAddress(text)
  const [machine, port] = address.getComponents()
  const refusal = (cause: string): Error => new InvalidInputError(`Cannot announce ${address.toString()}: ${cause}.`)
  if (machine!.name === 'dnsaddr') return address
  if (machine!.value === '0.0.0.0' || machine!.value === '::')
    throw refusal('that is an address to listen on. Give the one by which others reach this machine')
  if (port?.name !== 'tcp' || port.value === '0') throw refusal('it needs a TCP port, as in /ip4/192.0.2.1/tcp/4737')
  if (onlySecureSockets && WebSockets.exactMatch(address))
    throw refusal('with a certificate, the WebSocket listener takes only wss. End the address with /tls/ws')
  return address
}
