import { once } from 'node:events'
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { CLOSE_GRACE_MS, KEEP_ALIVE_MS, MAX_HEADER_BYTES, HEADERS_TIMEOUT_MS } from './limits.ts'

export interface HttpAddress {
  host: string
  port: number
}

export type Handler = (request: IncomingMessage, response: ServerResponse) => void

export interface ListenerOptions extends HttpAddress {
  maxConnections: number
  /** The handler says "100 Continue" itself, so that a client that is refused sends no body. */
  defersContinue?: boolean
}

const ANY_ADDRESS: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' }

/** One HTTP port of a node. */
export class Listener {
  static async open(options: ListenerOptions, handler: Handler): Promise<Listener> {
    const server = createServer(
      {
        // A transfer may take days. Only the headers, which come before any credentials are checked, have a deadline.
        requestTimeout: 0,
        headersTimeout: HEADERS_TIMEOUT_MS,
        connectionsCheckingInterval: HEADERS_TIMEOUT_MS / 2,
        keepAliveTimeout: KEEP_ALIVE_MS,
        maxHeaderSize: MAX_HEADER_BYTES,
      },
      handler,
    )
    server.maxConnections = options.maxConnections
    if (options.defersContinue === true) server.on('checkContinue', handler)
    await once(server.listen(options.port, options.host), 'listening')
    const { port } = server.address() as AddressInfo
    const host = ANY_ADDRESS[options.host] ?? options.host
    return new Listener(server, port, `http://${host.includes(':') ? `[${host}]` : host}:${port}`)
  }

  private constructor(
    private readonly server: Server,
    readonly port: number,
    /** Where this machine reaches it. */
    readonly url: string,
  ) {}

  async close(): Promise<void> {
    const deadline = setTimeout(() => this.server.closeAllConnections(), CLOSE_GRACE_MS)
    await new Promise((resolve) => this.server.close(resolve))
    clearTimeout(deadline)
  }
}

/** Loads a handler at the first request, so that a node that serves none does not hold its code. */
export function lazily(load: () => Promise<Handler>): Handler {
  let loading: Promise<Handler> | undefined
  return (request, response) => {
    ;(loading ??= load())
      .then((handler) => handler(request, response))
      .catch(() => {
        loading = undefined
        response.destroy()
      })
  }
}
