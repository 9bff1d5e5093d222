import type { Ringstore, VolumeEntry } from '../../index.ts'
import { secretsMatch } from '../access.ts'
import type { Credentials } from '../credentials.ts'
import type { GatewayHost } from '../gateways.ts'
import type { Handler } from '../listener.ts'
import { conditionFailed, judge } from '../web/content.ts'
import type { Exchange } from '../web/exchange.ts'
import { codeOf, HttpError } from '../web/failure.ts'
import { handlerOf, refuseInText } from '../web/handler.ts'
import { sendListing } from '../web/listing.ts'
import { encoded, namesIn } from '../web/names.ts'
import { OpenVolumes } from '../web/open-volumes.ts'
import { get, mkcol, put, relocate, remove } from './files.ts'
import { checkIfHeader } from './if-header.ts'
import { lock, unlock } from './locking.ts'
import { Locks } from './locks.ts'
import { answerPropfind, propfind, proppatch } from './properties.ts'
import { locate, type DavCall } from './resource.ts'

type Method = (call: DavCall) => Promise<void>

const READS: Record<string, Method> = { GET: get, HEAD: get, PROPFIND: propfind }
const WRITES: Record<string, Method> = {
  PUT: put,
  MKCOL: mkcol,
  DELETE: remove,
  COPY: relocate,
  MOVE: relocate,
  PROPPATCH: proppatch,
  LOCK: lock,
  UNLOCK: unlock,
}
const ALLOW = ['OPTIONS', ...Object.keys({ ...READS, ...WRITES })].join(', ')

/** A write that fails so has met another state than it needs, such as a missing folder. */
const CONFLICTS = ['ENOENT', 'ENOTDIR', 'EISDIR', 'ENOTEMPTY', 'ELOOP']

/** Serves each of the user's volumes as a folder, at `/NAME/`. */
export function webdavGateway(host: GatewayHost): Handler {
  const volumes = new OpenVolumes(host.node)
  const locks = new Locks()

  async function serve(exchange: Exchange): Promise<void> {
    const { method, signal, response } = exchange
    // A browser remembers the password, so a stored page must not run here, nor another site's embed a file.
    response.setHeader('content-security-policy', "sandbox allow-downloads; script-src 'none'")
    response.setHeader('cross-origin-resource-policy', 'same-origin')
    const node = host.node()
    authenticate(exchange, await host.credentials.get())
    if (method === 'OPTIONS') return exchange.reply(200, { dav: '1, 2', allow: ALLOW, 'ms-author-via': 'DAV' })
    const run = READS[method] ?? WRITES[method]
    if (run === undefined) throw new HttpError(405, `WebDAV has no ${method}.`, { allow: ALLOW })
    const writes = method in WRITES
    if (!writes && namesIn(exchange.rawPath).length === 0) return serveRoot(exchange, node)

    const resource = await locate(volumes, exchange.rawPath, signal)
    if (resource === undefined)
      throw new HttpError(writes ? 403 : 404, 'The path is in no volume. "ringstore volume create" makes one.')
    if (writes && !resource.volume.writable) throw new HttpError(403, 'This node has only a read token for the volume.')
    const { entry } = resource
    if (
      writes &&
      judge((name) => exchange.header(name), entry && { etag: entry.version, mtimeMs: entry.mtimeMs }) !== 'go'
    )
      throw conditionFailed()
    const call = { exchange, signal, resource, locks, volumes }
    await run({ ...call, tokens: await checkIfHeader(call) })
  }

  return handlerOf(serve, (exchange, error) => {
    const code = codeOf(error) ?? ''
    const taken = code === 'EEXIST' && { MKCOL: 405, PUT: 412 }[exchange.method]
    const status =
      taken || (code === 'EEXIST' || (CONFLICTS.includes(code) && exchange.method in WRITES) ? 409 : undefined)
    refuseInText(exchange, status === undefined ? error : new HttpError(status, (error as Error).message))
  })
}

function authenticate(exchange: Exchange, { accessKeyId, secretAccessKey }: Credentials): void {
  const [scheme = '', given] = (exchange.header('authorization') ?? '').split(/ +/)
  const basic = Buffer.from(`${accessKeyId}:${secretAccessKey}`).toString('base64')
  if (/^(basic|bearer)$/i.test(scheme) && secretsMatch(given, /^basic$/i.test(scheme) ? basic : secretAccessKey)) return
  throw new HttpError(401, '"ringstore webdav credentials" prints the user and password.', {
    'www-authenticate': 'Basic realm="Ringstore"',
  })
}

async function serveRoot(exchange: Exchange, { volumes }: Ringstore): Promise<void> {
  const list = () => volumes.list({ signal: exchange.signal })
  if (exchange.method !== 'PROPFIND') {
    const links = (await list()).map(({ name = '' }) => ({ name, isFolder: true }))
    return sendListing(exchange, { title: 'Volumes', hasParent: false }, links)
  }
  const folder = (href: string, mtimeMs: number) => {
    const entry: VolumeEntry = { path: '', type: 'folder', size: 0, mode: 0o755, mtimeMs, version: '' }
    return { href, entry, locks: [] }
  }
  await answerPropfind(exchange, true, async (withChildren) => [
    folder('/', 0),
    ...(withChildren ? await list() : []).map(({ name = '', createdAtMs }) =>
      folder(`/${encoded(name)}/`, createdAtMs),
    ),
  ])
}
