import { once } from 'node:events'
import { Agent } from 'node:http'
import { connect, type Socket } from 'node:net'
import { ControlClient } from '../control/client.ts'
import { messageOf } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'

const ASK_MS = 30 * SECOND_MS
/** Well before the node closes an idle connection. */
const IDLE_MS = 10 * SECOND_MS

/** The node has not acted on the call, so it is safe to make it again. */
export class NotSentError extends Error {
  override readonly name = 'NotSentError'
}

/**
 * Connections to the WebDAV port of the node that runs on a data folder, across its restarts. A node that has stopped
 * leaves its port to anyone, so a connection is used only if one run of the node held the port before and after it was made.
 */
export class NodeAgent extends Agent {
  private readonly closed = new AbortController()
  private knownSecret: string | undefined

  constructor(private readonly dataDir: string) {
    super({ keepAlive: true, timeout: IDLE_MS })
  }

  async secret(): Promise<string> {
    return this.knownSecret ?? (await this.ask().catch((error: unknown) => Promise.reject(notSent(error)))).secret
  }

  /** For when the node has refused it. */
  forgetSecret(): void {
    this.knownSecret = undefined
  }

  close(): void {
    this.closed.abort(new Error('The mount is ending.'))
    this.destroy()
  }

  override createConnection(_options: unknown, done?: (error: Error | null, socket: Socket) => void): undefined {
    this.connect().then(
      (socket) => done?.(null, socket),
      (error: unknown) => done?.(notSent(error), undefined as never),
    )
  }

  private async connect(): Promise<Socket> {
    const { url, run } = await this.ask()
    const socket = connect({ host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port || 80), noDelay: true })
    // The request reports the errors, once there is one.
    socket.on('error', () => {})
    try {
      await once(socket, 'connect')
      if ((await this.ask()).run !== run || socket.destroyed) throw new Error('The node has restarted.')
      return socket
    } catch (error) {
      socket.destroy()
      throw error
    }
  }

  private async ask(): Promise<{ url: URL; run: string; secret: string }> {
    const signal = AbortSignal.any([this.closed.signal, AbortSignal.timeout(ASK_MS)])
    const client = await ControlClient.connect(this.dataDir, signal)
    const { webdav, secret } = await client.call('mountAccess', {}, signal)
    this.knownSecret = secret
    return { url: new URL(webdav), run: client.access.token, secret }
  }
}

function notSent(cause: unknown): NotSentError {
  return new NotSentError(messageOf(cause))
}
