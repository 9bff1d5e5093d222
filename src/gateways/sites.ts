import { STATUS_CODES } from 'node:http'
import { isIP } from 'node:net'
import type { OpenEntry, Volume } from '../index.ts'
import { sendContent, type Content } from '../web/content.ts'
import type { Exchange } from '../web/exchange.ts'
import { handlerOf, refuseInText } from '../web/handler.ts'
import { asVolumeError, HttpError } from '../web/http-error.ts'
import { SMALL_BODY_BYTES } from '../web/limits.ts'
import type { Handler } from '../web/listener.ts'
import { isLoopback } from '../web/loopback.ts'
import { CONTENT_HEADERS, headersIn, typeOfFile } from '../web/media-type.ts'
import { entryAt, OpenVolumes } from '../web/open-volumes.ts'
import { encoded, isName, namesIn, pathOf } from '../web/url-paths.ts'
import type { GatewayContext } from './context.ts'
import { redirectedFromSlash, redirectedToSlash, sendListing, type FolderLink } from './folder-page.ts'
import { Torrents } from './torrent.ts'

const LOCAL_SUFFIX = '.localhost'

/** Serves the user's public volumes as static websites, to anyone who can reach the port. It serves nothing else. */
export function sitesGateway({ node, isPublic, leniency }: GatewayContext): Handler {
  const volumes = new OpenVolumes(node, leniency)
  const torrents = new Torrents()

  async function publicVolume(name: string | undefined): Promise<Volume | undefined> {
    if (name === undefined) return undefined
    const volume = await volumes.find(name).catch((error: unknown) => {
      // That a private volume has been lost would tell a visitor that it exists.
      if ((error as { public?: boolean }).public !== false) throw error
    })
    // A stale handle is noticed when a read through it fails, and a private volume is never read here. So its handle is
    // dropped, in case a public volume takes the name.
    if (volume?.public === false) volumes.forget(name)
    return volume?.public === true ? volume : undefined
  }

  async function serve(exchange: Exchange): Promise<void> {
    const { hostname, method } = exchange
    const isLocalName = hostname.endsWith(LOCAL_SUFFIX)
    if (!isPublic && !isLocalName && !isLoopback(hostname))
      throw new HttpError(403, 'Without --public, sites answer only to a loopback address.')
    if (method !== 'GET' && method !== 'HEAD')
      throw new HttpError(405, 'A site can only be read.', { allow: 'GET, HEAD' })

    const names = namesIn(exchange.rawPath)
    const domain = hostname.includes('.') && isIP(hostname) === 0 ? hostname : undefined
    const byHost = await publicVolume(isLocalName ? hostname.slice(0, -LOCAL_SUFFIX.length) : domain)
    if (!isPublic && !isLocalName && names.length === 0) return listSites(exchange)
    const volume = byHost ?? (isLocalName ? undefined : await publicVolume(names.shift()))
    if (volume === undefined) throw new HttpError(404, 'There is no public volume of that name.')
    await serveSite(exchange, volume, pathOf(names), torrents)
  }

  async function listSites(exchange: Exchange): Promise<void> {
    const port = exchange.request.socket.localPort
    const sites = (await node().volumes.list({ signal: exchange.signal })).filter((volume) => volume.public)
    const links = sites.map(({ name = '' }) => {
      const href = /^[a-z\d][\w.-]*$/i.test(name) ? `http://${name}${LOCAL_SUFFIX}:${port}/` : `/${encoded(name)}/`
      return { name, isFolder: true, href }
    })
    await sendListing(exchange, { title: 'Public volumes', hasParent: false }, links)
  }

  return handlerOf(
    (exchange) => volumes.retryingIfRemoved(exchange, () => serve(exchange)),
    (exchange, error) => {
      // The ring's own errors name its members, which are none of a visitor's business.
      const failure = asVolumeError(error)
      const { status } = failure
      refuseInText(
        exchange,
        isPublic && !(error instanceof HttpError) ? new HttpError(status, STATUS_CODES[status]!) : failure,
      )
    },
  )
}

async function serveSite(exchange: Exchange, volume: Volume, path: string, torrents: Torrents): Promise<void> {
  const { signal } = exchange
  async function fileAt(where: string): Promise<OpenEntry | undefined> {
    const found = await entryAt(volume, where, signal)
    return found?.type === 'file' ? found : undefined
  }

  const entry = await entryAt(volume, path, signal)
  if (entry !== undefined && exchange.query.has('torrent')) {
    if (entry.type !== 'file') throw new HttpError(400, 'A torrent is made of one file.')
    return torrents.send(exchange, path.slice(path.lastIndexOf('/') + 1), contentIn(entry))
  }
  const isFolder = entry?.type === 'folder'
  if (isFolder && redirectedToSlash(exchange)) return
  const page = entry?.type === 'file' ? entry : await fileAt(isFolder ? `./${path}/index.html` : `${path}.html`)
  // A volume's root is a folder, so there is a name before the slash.
  if (page !== undefined && !isFolder && redirectedFromSlash(exchange)) return
  if (page !== undefined) return sendContent(exchange, contentIn(page), headersOf(page))
  if (isFolder)
    return sendListing(exchange, { title: `/${path}`, hasParent: path !== '' }, childrenOf(volume, path, signal))

  const errorPage = await fileAt('404.html')
  if (errorPage === undefined) throw new HttpError(404, 'The site has no such page.')
  if (errorPage.size > SMALL_BODY_BYTES) await exchange.waitForTransferSlot()
  await exchange.stream(404, { ...headersOf(errorPage), 'content-length': errorPage.size }, errorPage.read({ signal }))
}

function contentIn(entry: OpenEntry): Content {
  return { ...entry, etag: entry.version }
}

function headersOf({ path, metadata = {} }: OpenEntry): Record<string, string> {
  const said = headersIn(metadata, (name) => CONTENT_HEADERS.includes(name))
  return { 'cache-control': 'no-cache', ...said, 'content-type': typeOfFile(path, metadata) }
}

/** Unlike `readdir`, this holds only a few entries at a time. */
async function* childrenOf(volume: Volume, path: string, signal: AbortSignal): AsyncGenerator<FolderLink> {
  const prefix = path && `${path}/`
  for await (const found of volume.objects.list({ prefix, delimiter: '/', signal })) {
    const name = found.key.slice(prefix.length).replace(/\/$/, '')
    if (isName(name))
      yield found.type === 'prefix' ? { name, isFolder: true } : { name, isFolder: false, size: found.size }
  }
}
