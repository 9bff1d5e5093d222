import { once } from 'node:events'
import { request as send, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { secretsMatch } from '../../http/access.ts'
import { MAX_CONNECTIONS } from '../../http/limits.ts'
import { Listener } from '../../http/listener.ts'
import { splitTarget } from '../../http/web/exchange.ts'
import { HttpError } from '../../http/web/failure.ts'
import { REPLACES_HEADER, VERSION_HEADER } from '../../http/webdav/versions.ts'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { cachedAt, unsentIn } from './cache.ts'
import { pathIn, PROPFIND_BODY, withChecksums } from './listing.ts'
import { NodeAgent } from './node-agent.ts'
import type { Refresher } from './refresher.ts'
import { Versions } from './versions.ts'

/** A file that stays open is never uploaded, so a move stops waiting when uploads do. rclone gives up after 5 minutes. */
const MOVE_WAIT = { quietMs: 5 * SECOND_MS, longestMs: 4 * MINUTE_MS }
const POLL_MS = 100

interface RelayPlan {
  dataDir: string
  cacheDir: string
  /** What rclone has to show. It never gets the node's credentials. */
  secret: string
  refresher: Refresher
}

interface Call {
  request: IncomingMessage
  response: ServerResponse
  path: string
  isFolder: boolean
}

/** Passes rclone's requests on to the node, with what it takes for none of them to lose data. */
export async function openRelay(plan: RelayPlan): Promise<Pick<Listener, 'url' | 'close'>> {
  const agent = new NodeAgent(plan.dataDir)
  const relay = new Relay(agent, plan.cacheDir, plan.refresher)
  const address = { host: '127.0.0.1', port: 0, maxConnections: MAX_CONNECTIONS }
  const listener = await Listener.open(address, (request, response) => {
    if (!secretsMatch(request.headers.authorization, `Bearer ${plan.secret}`))
      return void response.writeHead(401, { connection: 'close' }).end()
    relay.serve(request, response).catch((error: unknown) => {
      const { status, message } = error instanceof HttpError ? error : new HttpError(502, 'The node does not answer.')
      if (response.headersSent) response.destroy()
      else response.writeHead(status, { connection: 'close' }).end(message)
    })
  })
  return { url: listener.url, close: () => listener.close().finally(() => agent.destroy()) }
}

class Relay {
  readonly #versions: Versions
  /** The latest of each path, until the node has answered it. */
  readonly #uploads = new Map<string, Promise<unknown>>()
  /** The uploads of new files that the node has stored, until rclone knows that. */
  readonly #unheard = new Map<string, IncomingMessage>()
  #lastUploadAt = 0

  constructor(
    private readonly agent: NodeAgent,
    private readonly cacheDir: string,
    private readonly refresher: Refresher,
  ) {
    this.#versions = new Versions(cacheDir)
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url = '' } = request
    const call = { request, response, path: pathIn(url), isFolder: url.endsWith('/') }
    if (method === 'PROPFIND') return this.#list(call)
    if (method === 'GET') return this.#get(call)
    if (method === 'PUT') return this.#put(call)
    if (method === 'DELETE') return this.#delete(call)
    if (method === 'MOVE') return this.#move(call)
    await pass(await this.#forward(call), call)
  }

  async #list(call: Call): Promise<void> {
    const answer = await this.#forward(call, { 'content-length': PROPFIND_BODY.length }, PROPFIND_BODY)
    if (answer.statusCode !== 207) return pass(answer, call)
    if (!call.response.destroyed) this.#unheard.delete(call.path)
    const text = withChecksums(answer.setEncoding('utf8'), async (file) =>
      file.path === call.path ? this.#versions.lookedUp(file) : this.#versions.listed(file),
    )
    await pipeline(text, call.response.writeHead(207, { 'content-type': answer.headers['content-type'] }))
  }

  async #get(call: Call): Promise<void> {
    const version = await this.#versions.toRead(call.path)
    if (version === undefined) throw new HttpError(412, 'The mount no longer knows which version was opened.')
    const answer = await this.#forward(call, { [VERSION_HEADER]: version })
    if (succeeded(answer)) this.#versions.read(call.path, version)
    await pass(answer, call)
  }

  async #put(call: Call): Promise<void> {
    const { path } = call
    this.refresher.wrote(path)
    const answer = await this.#inTurn(path, async () => {
      const isCached = (await cachedAt(this.cacheDir, path)) !== undefined
      const put = await this.#forward(call, { [REPLACES_HEADER]: await this.#versions.toReplace(path) })
      if (!succeeded(put)) return put
      const version = put.headers.etag!.slice(1, -1)
      this.#versions.wrote(path, version)
      if (isCached && (put.statusCode === 201 || this.#unheard.has(path)))
        this.#undoIfDropped(call, version).catch(() => {})
      return put
    })
    await pass(answer, call)
  }

  #inTurn<T>(path: string, work: () => Promise<T>): Promise<T> {
    const upload = Promise.allSettled([this.#uploads.get(path)]).then(work)
    this.#uploads.set(path, upload)
    return upload.finally(() => {
      if (this.#uploads.get(path) === upload) this.#uploads.delete(path)
      this.#lastUploadAt = performance.now()
    })
  }

  /**
   * If a new file is deleted or renamed as its upload ends, rclone takes it never to have been stored, and it would come
   * back. An upload that rclone counts ends with its looking the file up, and only then can that leave the cache.
   */
  async #undoIfDropped({ path, request }: Call, version: string): Promise<void> {
    const { agent } = this
    const isUnheard = (): boolean => this.#unheard.get(path) === request
    this.#unheard.set(path, request)
    while (isUnheard() && (await cachedAt(this.cacheDir, path)) !== undefined)
      await sleep(POLL_MS, undefined, { ref: false })
    if (!isUnheard()) return
    await this.#inTurn(path, async () => {
      if (!isUnheard()) return
      this.#unheard.delete(path)
      const headers = { authorization: `Bearer ${await agent.secret()}`, [REPLACES_HEADER]: version }
      const [answer] = await once(send({ agent, method: 'DELETE', path: request.url, headers }).end(), 'response')
      ;(answer as IncomingMessage).resume()
    })
  }

  async #delete(call: Call): Promise<void> {
    const { path, isFolder, response } = call
    // rclone deletes the path of an upload that has failed, though nothing of its own is there. When a program deletes
    // a file, that leaves the cache first.
    if (!isFolder && (await cachedAt(this.cacheDir, path))?.unsent === true) return void response.writeHead(204).end()
    await Promise.allSettled([this.#uploads.get(path)])
    const answer = await this.#forward(call, { [REPLACES_HEADER]: this.#versions.toDelete(path) })
    if (succeeded(answer)) this.#versions.deleted(path)
    if (answer.statusCode !== 412) return pass(answer, call)
    // An edit beats a concurrent delete. An error would also fail the save of which this may be a step.
    answer.resume()
    response.writeHead(204).end()
  }

  async #move(call: Call): Promise<void> {
    const { request, path, isFolder } = call
    const to = pathIn(splitTarget(String(request.headers.destination)).path)
    if (isFolder) await this.#settle(call)
    await Promise.allSettled([this.#uploads.get(path), this.#uploads.get(to)])
    const replacing = isFolder ? {} : { overwrite: 'T', [REPLACES_HEADER]: await this.#versions.toReplace(to) }
    const answer = await this.#forward(call, replacing)
    if (succeeded(answer)) this.#versions.moved(path, to, isFolder)
    if (isFolder) this.refresher.movedFolder(path, to)
    else this.refresher.wrote(to)
    await pass(answer, call)
  }

  /**
   * Holds back the move of a folder until the files in it have been uploaded. Otherwise an upload that is under way
   * makes the old folder again, and rclone 1.60 goes on using the old paths of the others, so that they cannot be read,
   * and come back when they are deleted.
   */
  async #settle({ path: folder, response }: Call): Promise<void> {
    const startedAt = performance.now()
    while (!response.destroyed && (await unsentIn(this.cacheDir)).some((path) => path.startsWith(`${folder}/`))) {
      const quietMs = this.#uploads.size > 0 ? 0 : performance.now() - Math.max(startedAt, this.#lastUploadAt)
      if (quietMs > MOVE_WAIT.quietMs || performance.now() - startedAt > MOVE_WAIT.longestMs) return
      await sleep(POLL_MS)
    }
  }

  async #forward({ request, response }: Call, more: OutgoingHttpHeaders = {}, body?: string): Promise<IncomingMessage> {
    const { agent } = this
    const { method, url: path } = request
    const headers = { ...request.headers, ...more, authorization: `Bearer ${await agent.secret()}` }
    if (response.destroyed) throw new Error('rclone has given up.')
    if (body !== undefined) delete headers['transfer-encoding']
    const outgoing = send({ agent, method, path, headers })
    response.once('close', () => {
      // rclone drops an upload when its file changes again. If the node has all of it, the next has to know its version.
      if (!outgoing.writableEnded || (method !== 'PUT' && !response.writableFinished)) outgoing.destroy()
    })
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject)
      if (body === undefined) request.pipe(outgoing)
      else outgoing.end(body)
    })
    if (answer.statusCode !== 401) return answer
    answer.destroy()
    agent.forgetSecret()
    // rclone tries again at this status.
    throw new HttpError(503, "The node's credentials have changed.")
  }
}

function succeeded({ statusCode = 500 }: IncomingMessage): boolean {
  return statusCode < 300
}

function pass(answer: IncomingMessage, { response }: Call): Promise<void> {
  return pipeline(answer, response.writeHead(answer.statusCode!, answer.headers))
}
