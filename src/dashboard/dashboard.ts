import type { Ringstore } from '../index.ts'
import type { Exchange } from '../web/exchange.ts'
import { handlerOf } from '../web/handler.ts'
import { HttpError } from '../web/http-error.ts'
import type { Handler } from '../web/listener.ts'
import { OpenVolumes } from '../web/open-volumes.ts'
import { sendAsset } from './assets.ts'
import { DOWNLOAD_PREFIX, Downloads } from './downloads.ts'
import { list, listVolumes } from './listings.ts'
import { Logins, requireOwnOrigin } from './login.ts'
import { RingOverview } from './overview.ts'
import type { Replies } from './protocol.ts'
import { isTaken, upload } from './uploads.ts'

const API_PREFIX = '/ui/api/'

/** On every answer. The page's own files replace the policy, so nothing else under `/ui` can ever run. */
const HEADERS = new Map([
  ['content-security-policy', "sandbox allow-downloads; default-src 'none'; frame-ancestors 'none'"],
  ['cross-origin-opener-policy', 'same-origin'],
  ['cross-origin-resource-policy', 'same-origin'],
  ['referrer-policy', 'same-origin'],
  ['cache-control', 'no-store'],
])

/** Loose, so that a CID with a slip in it is refused, and not looked up as a key. */
const LIKE_A_CID = /^[\s"'`]*(ba|Qm)[a-z\d]{30}/i

/** Everything under `/ui`. `token` is the control API's. */
export function dashboard(node: () => Ringstore, token: string): Handler {
  const logins = new Logins(token)
  const ring = new RingOverview(node)
  const downloads = new Downloads()
  const stores = { node, volumes: new OpenVolumes(node) }

  const calls: { [Call in keyof Replies]: (exchange: Exchange) => Promise<Replies[Call]> } = {
    'POST session': async (exchange) => ({ session: logins.openSession(exchange) }),
    'GET overview': () => ring.overview.get(),
    'GET usage': () => ring.usage.get(),
    'GET trace': (exchange) => trace(node(), exchange),
    'GET volumes': (exchange) => listVolumes(stores, exchange),
    'GET list': (exchange) => list(stores, exchange),
    'GET taken': async (exchange) => ({ taken: await isTaken(stores, exchange) }),
    'PUT file': (exchange) => upload(stores, exchange).finally(() => ring.usage.forget()),
    'POST download': async (exchange) => ({ link: await downloads.offer(stores, exchange) }),
  }

  async function answer(exchange: Exchange): Promise<void> {
    const call = `${exchange.method} ${exchange.rawPath.slice(API_PREFIX.length)}`
    if (call !== 'POST session') logins.requireSession(exchange)
    if (!Object.hasOwn(calls, call)) throw new HttpError(404, 'The node does not know this call. Reload the page.')
    const reply = await calls[call as keyof Replies](exchange)
    exchange.reply(200, { 'content-type': 'application/json' }, JSON.stringify(reply))
  }

  return handlerOf(async (exchange) => {
    const { method, rawPath, response } = exchange
    response.setHeaders(HEADERS)
    const origin = requireOwnOrigin(exchange)
    if (rawPath.startsWith(API_PREFIX)) return answer(exchange)
    if (method !== 'GET' && method !== 'HEAD')
      throw new HttpError(405, 'This can only be read.', { allow: 'GET, HEAD' })
    if (rawPath === '/ui') return exchange.reply(308, { location: '/ui/' })
    return rawPath.startsWith(DOWNLOAD_PREFIX) ? downloads.send(exchange) : sendAsset(exchange, origin)
  })
}

async function trace(node: Ringstore, { query, signal }: Exchange): Promise<Replies['GET trace']> {
  const target = query.get('target') ?? ''
  if (target === '') throw new HttpError(400, 'Give a CID, or a key of the shared space.')
  if (LIKE_A_CID.test(target)) return { ...(await node.trace({ cid: target }, { signal })), kind: 'cid' }
  return { ...(await node.trace({ key: target }, { signal })), kind: 'key' }
}
