import { once } from 'node:events'
import { connect } from 'node:net'
import type { Transport } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import { machineOf } from './addresses.ts'

/** Opens a TCP connection to an address and closes it again, having sent nothing. */
async function knock(address: Multiaddr, signal: AbortSignal): Promise<void> {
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
 * A WebSocket that is still connecting cannot be called off, and keeps the process alive for 10 s after a stop. So one
 * is opened only to a port that has just answered.
 */
export function withKnock<Components>(create: (components: Components) => Transport): typeof create {
  return (components) => {
    const transport = create(components)
    const dial = transport.dial.bind(transport)
    transport.dial = async (address, options) => {
      await knock(address, options.signal)
      return dial(address, options)
    }
    return transport
  }
}
