import { once } from 'node:events'
import { connect } from 'node:net'
import { transportSymbol, type Transport } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import { machineOf } from './addresses.ts'

/** Opens a TCP connection to an address and closes it again, having sent nothing. */
async function probe(address: Multiaddr, signal: AbortSignal): Promise<void> {
  const port = address.getComponents().find(({ name }) => name === 'tcp')?.value
  if (port === undefined) throw new Error('it has no TCP port')
  const socket = connect({ host: machineOf(address), port: Number(port) })
  try {
    await once(socket, 'connect', { signal })
  } finally {
    socket.destroy()
  }
}

/**
 * Wraps the WebSocket transport so that it dials only a port that has just accepted a TCP connection. A WebSocket that
 * is still connecting cannot be aborted, and would keep the process alive for 10 s after the node has stopped.
 */
export function withTcpProbe<Components>(create: (components: Components) => Transport): typeof create {
  return (components) => {
    const transport = create(components)
    return {
      [transportSymbol]: true,
      [Symbol.toStringTag]: transport[Symbol.toStringTag],
      dialFilter: (addresses) => transport.dialFilter(addresses),
      listenFilter: (addresses) => transport.listenFilter(addresses),
      createListener: (options) => transport.createListener(options),
      async dial(address, options) {
        await probe(address, options.signal)
        return transport.dial(address, options)
      },
    }
  }
}
