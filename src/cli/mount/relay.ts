import { request as forward, type IncomingMessage, type ServerResponse } from 'node:http'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { MAX_CONNECTIONS } from '../../http/limits.ts'
import { Listener } from '../../http/listener.ts'
import { namesIn } from '../../http/web/names.ts'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'

/** A file that stays open is never uploaded, so a move stops waiting when uploads do. rclone gives up after 5 minutes. */
const MOVE_WAIT = { quietMs: 5 * SECOND_MS, longestMs: 4 * MINUTE_MS, pollMs: 100 }

/**
 * Passes rclone's requests on to the node, but holds back the move of a folder until the files in it have been uploaded.
 * Otherwise an upload that is under way makes the old folder again, and rclone 1.60 goes on using the old paths of the
 * others, so that they cannot be read, and come back when they are deleted.
 */
export function openRelay(target: string, unsent: () => Promise<string[]>): Promise<Listener> {
  let [uploads, lastUploadAt] = [0, 0]

  async function settle(folder: string, response: ServerResponse): Promise<void> {
    const startedAt = performance.now()
    while (!response.destroyed && (await unsent()).some((path) => path.startsWith(folder))) {
      const quietMs = uploads > 0 ? 0 : performance.now() - Math.max(startedAt, lastUploadAt)
      if (quietMs > MOVE_WAIT.quietMs || performance.now() - startedAt > MOVE_WAIT.longestMs) return
      await sleep(MOVE_WAIT.pollMs)
    }
  }

  async function relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url: path = '', headers } = request
    if (method === 'MOVE' && path.endsWith('/')) await settle(`${namesIn(path).slice(1).join('/')}/`, response)
    if (response.destroyed) return
    const outgoing = forward(target, { method, path, headers })
    if (method === 'PUT') uploads++
    response.once('close', () => {
      if (method === 'PUT') [uploads, lastUploadAt] = [uploads - 1, performance.now()]
      if (!response.writableFinished) outgoing.destroy()
    })
    const answer = await new Promise<IncomingMessage>((resolve, reject) =>
      request.pipe(outgoing.on('response', resolve).on('error', reject)),
    )
    await pipeline(answer, response.writeHead(answer.statusCode!, answer.headers))
  }

  return Listener.open({ host: '127.0.0.1', port: 0, maxConnections: MAX_CONNECTIONS }, (request, response) => {
    relay(request, response).catch(() => {
      if (response.headersSent) response.destroy()
      else response.writeHead(502, { connection: 'close' }).end('The node does not answer.')
    })
  })
}
