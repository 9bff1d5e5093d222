import type { TransportManager } from '@libp2p/interface-internal'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import type { MetaStore } from '../chord/own-record.ts'
import { InvalidInputError, messageOf } from '../errors.ts'

const PORTS = 'ports'
/** A member's usual addresses, and the port that each has if it is free. */
const USUAL_PORTS: Record<string, number> = { '/ip4/0.0.0.0/tcp/0': 4737, '/ip4/0.0.0.0/tcp/0/ws': 4738 }

const CAUSES: Record<string, string> = {
  EADDRINUSE: 'the port is in use. Stop what uses it, or give another port, or port 0 for any free one',
  EADDRNOTAVAIL: 'this machine has no such address. To give others an address that is not local, announce it',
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

/** Opens each listener. One with port 0 takes the port that it had before if it can, so that saved addresses hold. */
export async function listen(
  manager: TransportManager,
  store: MetaStore,
  given: Multiaddr[] | undefined,
): Promise<void> {
  const saved = toString((await store.getMeta(PORTS)) ?? fromString('{}'))
  const ports = JSON.parse(saved) as Record<string, number>

  for (const address of given ?? Object.keys(USUAL_PORTS).map((text) => multiaddr(text))) {
    if (portOf(address) !== 0) {
      await open(manager, address)
      continue
    }
    const name = address.toString()
    const preferred = ports[name] ?? (given === undefined ? USUAL_PORTS[name] : undefined) ?? 0
    const before = new Set(manager.getListeners())
    await open(manager, withPort(address, preferred)).catch(() => open(manager, address))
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
