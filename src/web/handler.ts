import { once, setMaxListeners } from 'node:events'
import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import PQueue from 'p-queue'
import { Exchange } from './exchange.ts'
import { asHttpError } from './http-error.ts'
import { LINGER_MS, MAX_PIPELINED, STALL_MS, TRANSFERS } from './limits.ts'
import type { Handler } from './listener.ts'

type Serve = (exchange: Exchange) => Promise<void>
type Refuse = (exchange: Exchange, error: unknown) => void

/** Puts the bounds that all gateways share around one of them. */
export function handlerOf(serve: Serve, refuse: Refuse = refuseInText): Handler {
  const transfers = new PQueue({ concurrency: TRANSFERS.atOnce })
  const pipelined = new WeakMap<Socket, number>()

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { socket } = request
    if (response.socket === null) {
      pipelined.set(socket, (pipelined.get(socket) ?? 0) + 1)
      if (pipelined.get(socket)! > MAX_PIPELINED) return void socket.destroy()
      await once(response, 'socket')
      pipelined.set(socket, pipelined.get(socket)! - 1)
    }
    if (socket.destroyed) return

    const over = new AbortController()
    setMaxListeners(Infinity, over.signal)
    response.once('close', () => over.abort())
    response.setTimeout(STALL_MS, () => {
      // Silence is the client's fault only while it has something to send or to take.
      if (!request.complete || response.writableLength > 0) socket.destroy()
      else socket.setTimeout(STALL_MS)
    })
    response.setHeader('x-content-type-options', 'nosniff')
    const exchange = new Exchange(request, response, over.signal, transfers)
    try {
      await serve(exchange)
    } catch (error) {
      // Breaking the connection is the only way left to say that the body is not whole.
      if (response.headersSent) response.destroy()
      else refuse(exchange, error)
    } finally {
      over.abort()
      if (!request.complete) discardRest(request)
    }
  }

  return (request, response) => void answer(request, response).catch(() => response.destroy())
}

export function refuseInText(exchange: Exchange, error: unknown): void {
  const { status, headers, message } = asHttpError(error)
  exchange.reply(status, { ...headers, 'content-type': 'text/plain; charset=utf-8' }, `${message}\n`)
}

function discardRest(request: IncomingMessage): void {
  const deadline = setTimeout(() => request.socket.destroy(), LINGER_MS).unref()
  request
    .removeAllListeners('readable')
    .once('end', () => clearTimeout(deadline))
    .resume()
}
