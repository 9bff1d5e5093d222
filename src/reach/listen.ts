import type { TransportManager } from '@libp2p/interface-internal'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { InvalidInputError, messageOf } from '../errors.ts'
import type { MetaStore } from '../storage/engine.ts'

const PORTS = 'ports'
/** The ports that a member's usual listeners have if they are free. */
const USUAL_TCP_PORT = 4737
const USUAL_WEBSOCKET_PORT = 4738

const CAUSES: Record<string, string> = {
  EADDRINUSE: 'the port is in use. Stop what uses it, or give another port, or port 0 for any free one',
  EADDRNOTAVAIL:
    'this machine has no such address. To give others an address that is not local, use the option "announce"',
  EACCES: 'this user may not use that port',
  UnsupportedListenAddressError: 'only TCP and WebSocket addresses work, such as /ip4/0.0.0.0/tcp/4737',
}

function portOf(address: Multiaddr): number | undefined {
  const port = address.getComponents().find(({ name }) => name === 'tcp')?.value
  return port === undefined ? undefined : Number(port)
}

function withPort(address: Multiaddr, port: number): Multiaddr {
  return multiaddr(
    address
      .getComponents()
      .map((part) => (part.name === 'tcp' ? { code: part.code, name: part.name, value: `${port}` } : part)),
  )
}

function usualAddresses(secure: boolean): Multiaddr[] {
  return ['/ip4/0.0.0.0', '/ip6/::'].flatMap((any) => [
    multiaddr(`${any}/tcp/0`),
    multiaddr(`${any}/tcp/0${secure ? '/tls' : ''}/ws`),
  ])
}

/**
 * Opens each listener. One with port 0 takes the port that it had at the last start if that is free, so that the
 * addresses in invites and in other members' saved records keep working.
 */
export async function listen(
  manager: TransportManager,
  store: Pick<MetaStore, 'getMeta' | 'setMeta'>,
  given: Multiaddr[] | undefined,
  secure: boolean,
): Promise<void> {
  const saved = toString((await store.getMeta(PORTS)) ?? fromString('{}'))
  const ports = JSON.parse(saved) as Record<string, number>

  for (const address of given ?? usualAddresses(secure)) {
    if (portOf(address) !== 0) {
      await open(manager, address)
      continue
    }
    const name = address.toString()
    const usualPort = name.endsWith('/ws') ? USUAL_WEBSOCKET_PORT : USUAL_TCP_PORT
    const preferred = ports[name] ?? (given === undefined ? usualPort : 0)
    const before = new Set(manager.getListeners())
    try {
      await open(manager, withPort(address, preferred)).catch(() => open(manager, address))
    } catch (error) {
      // Many machines have no IPv6.
      if (given === undefined && name.startsWith('/ip6/')) continue
      throw error
    }
    const [bound] = manager.getListeners().flatMap((listener) => (before.has(listener) ? [] : listener.getAddrs()))
    ports[name] = (bound && portOf(bound)) ?? 0
  }
  if (JSON.stringify(ports) !== saved) await store.setMeta(PORTS, fromString(JSON.stringify(ports)))
}

async function open(manager: TransportManager, address: Multiaddr): Promise<void> {
  try {
    await manager.listen([address])
  } catch (error) {
    // libp2p gives the cause only within the text of its own error.
    const text = messageOf(error)
    const cause = Object.entries(CAUSES).find(([code]) => text.includes(code))?.[1] ?? text
    throw new InvalidInputError(`Cannot listen on ${address.toString()}: ${cause}.`)
  }
}
