import { once } from 'node:events'
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import type PQueue from 'p-queue'
import { HttpError } from './http-error.ts'
import { SMALL_BODY_BYTES, TRANSFERS } from './limits.ts'

export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>

/** One request to a gateway, and its answer. */
export class Exchange {
  readonly method: string
  /** As it was sent: not decoded, and with any `..` still in it. */
  readonly rawPath: string
  readonly rawQuery: string
  readonly query: URLSearchParams
  /** In lower case and without the port, or empty. */
  readonly hostname: string
  /** Some of the body has been read, so the request cannot be served anew. */
  hasTakenBody = false
  private slot: Promise<void> | undefined

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    /** Aborts when the exchange is over, or the client has gone. */
    readonly signal: AbortSignal,
    private readonly transfers: PQueue,
  ) {
    this.method = request.method ?? ''
    ;({ path: this.rawPath, query: this.rawQuery } = splitTarget(request.url ?? ''))
    this.query = new URLSearchParams(this.rawQuery)
    this.hostname = URL.parse(`http://${request.headers.host ?? ''}`)?.hostname ?? ''
  }

  header(name: string): string | undefined {
    return this.request.headersDistinct[name]?.join(',')
  }

  get hasBody(): boolean {
    return this.header('transfer-encoding') !== undefined || Number(this.header('content-length')) > 0
  }

  /** An upload that is cut off throws, so it is never taken for a shorter one. */
  async *body(): AsyncGenerator<Uint8Array> {
    if (this.header('expect') !== undefined) this.response.writeContinue()
    this.hasTakenBody = this.hasBody
    yield* this.request.iterator({ destroyOnReturn: false })
  }

  /** Waits for one of the port's slots for large transfers, and keeps it until the exchange is over. */
  waitForTransferSlot(): Promise<void> {
    const { signal } = this
    return (this.slot ??= new Promise((resolve, reject) => {
      const busy = `The node is busy with ${TRANSFERS.atOnce} transfers, which is the limit. Try again later.`
      const deadline = setTimeout(() => reject(new HttpError(503, busy)), TRANSFERS.waitMs)
      async function hold(): Promise<void> {
        clearTimeout(deadline)
        resolve()
        await once(signal, 'abort')
      }
      void this.transfers
        .add(hold, { signal })
        .catch(reject)
        .finally(() => clearTimeout(deadline))
    }))
  }

  /**
   * Prepares a body for storing. A small one is read whole, so that the volume can keep it in the file's own row. A
   * larger one waits for a transfer slot, and is streamed.
   */
  async toStore(chunks: AsyncIterable<Uint8Array>): Promise<Uint8Array | AsyncIterable<Uint8Array>> {
    const rest = chunks[Symbol.asyncIterator]()
    const start: Uint8Array[] = []
    for (let bytes = 0; bytes <= SMALL_BODY_BYTES;) {
      const next = await rest.next()
      if (next.done === true) return Buffer.concat(start)
      start.push(next.value)
      bytes += next.value.length
    }
    await this.waitForTransferSlot()
    return (async function* () {
      yield* start.splice(0)
      yield* { [Symbol.asyncIterator]: () => rest }
    })()
  }

  reply(status: number, headers: OutgoingHttpHeaders = {}, body: string | Uint8Array = ''): void {
    const bytes = typeof body === 'string' ? Buffer.from(body) : body
    const length = status === 204 || status === 304 ? {} : { 'content-length': bytes.length }
    this.response.writeHead(status, { ...length, ...headers }).end(bytes)
  }

  /** The status waits for the first chunk, so that a failure before it can still be answered. */
  async stream(status: number, headers: OutgoingHttpHeaders, chunks: Chunks): Promise<void> {
    const { response, signal } = this
    for await (const chunk of this.method === 'HEAD' ? [] : chunks) {
      if (!response.headersSent) response.writeHead(status, headers)
      if (!response.write(chunk)) await once(response, 'drain', { signal })
    }
    if (!response.headersSent) response.writeHead(status, headers)
    response.end()
  }
}

/** The path and query of a request's target, or of a URL in a header. `URL` would resolve the dots in a key. */
export function splitTarget(target: string): { path: string; query: string } {
  const escaped = target.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`)
  const [, path = '', query = ''] = /^(?:https?:\/\/[^/?]*)?([^?]*)\??(.*)$/is.exec(escaped) ?? []
  return { path: path || '/', query }
}
