import { CID } from 'multiformats/cid'
import type { Ringstore } from '../../index.ts'
import { contentOfFile, sendContent, answeredByConditions, type Content } from '../../web/content.ts'
import type { Exchange } from '../../web/exchange.ts'
import { handlerOf } from '../../web/handler.ts'
import { asVolumeError, HttpError, isAbsence } from '../../web/http-error.ts'
import type { Handler } from '../../web/listener.ts'
import { isLoopback } from '../../web/loopback.ts'
import { SNIFFED_BYTES, typeByContent, typeByName } from '../../web/media-type.ts'
import { dispositionOf, encodedPath, namesIn, pathOf } from '../../web/url-paths.ts'
import { redirectedToSlash, sendListing, type FolderLink } from '../folder-page.ts'
import { Torrents } from '../torrent.ts'
import { sendBlock, sendCar, type ResolvedPath } from './trustless.ts'

/** Whatever is stored may be hostile. This gives it an origin that is nobody's, and runs none of its scripts. */
const SANDBOX = "sandbox allow-downloads; script-src 'none'"

/** Serves the shared space as an IPFS gateway does: at `/ipfs/CID/path`, and at `CID.ipfs.localhost/path`, where pages run. */
export function ipfsGateway(nodeOf: () => Ringstore): Handler {
  const torrents = new Torrents()
  return handlerOf(async (exchange) => {
    const { hostname, method, response } = exchange
    const subdomain = /^([^.]+)\.ipfs\.localhost$/.exec(hostname)?.[1]
    if (subdomain === undefined) response.setHeader('content-security-policy', SANDBOX)
    if (subdomain === undefined && !isLoopback(hostname))
      throw new HttpError(403, 'The gateway answers only to a loopback address.')
    if (method !== 'GET' && method !== 'HEAD')
      throw new HttpError(405, 'The gateway only reads.', { allow: 'GET, HEAD' })

    const given = namesIn(exchange.rawPath)
    const [root = '', ...names] = subdomain === undefined ? given.slice(1) : [subdomain, ...given]
    const format = formatOf(exchange)
    const node = nodeOf()
    const target = await resolve(node, root, names, exchange.signal)
    if (format === 'raw') return sendBlock(exchange, node, target)
    if (format === 'car') return sendCar(exchange, node, target)
    await sendEntry(exchange, node, target, torrents)
  })
}

function formatOf(exchange: Exchange): string | undefined {
  const format =
    exchange.query.get('format') ?? /application\/vnd\.ipld\.(raw|car)\b/.exec(exchange.header('accept') ?? '')?.[1]
  if (format === undefined || format === 'raw' || format === 'car') return format
  throw new HttpError(400, 'The formats are raw and car.')
}

/** A root alone is not read, as it need not be a file or folder. */
async function resolve(
  { files }: Ringstore,
  rootText: string,
  names: string[],
  signal: AbortSignal,
): Promise<ResolvedPath> {
  const path = pathOf(names)
  const root = parseRoot(rootText)
  const [steps, proof] = [[root], [] as CID[]]
  for (const name of names) {
    const onBlock = (cid: CID): void => void proof.push(cid)
    steps.push((await files.stat(`${steps.at(-1)!.toString()}/${name}`, { signal, onBlock })).cid)
    proof.pop()
  }
  const headers = {
    'cache-control': 'public, max-age=29030400, immutable',
    vary: 'Accept',
    'x-ipfs-path': encodedPath(`/ipfs/${rootText}${path && `/${path}`}`),
    'x-ipfs-roots': steps.join(','),
  }
  return { root, path, cid: steps.at(-1)!, proof, headers }
}

function parseRoot(text: string): CID {
  try {
    return CID.parse(text)
  } catch {
    throw new HttpError(400, `${JSON.stringify(text.slice(0, 100))} is not a CID. Ask for /ipfs/CID/path.`)
  }
}

async function sendEntry(exchange: Exchange, node: Ringstore, target: ResolvedPath, torrents: Torrents): Promise<void> {
  const { query, signal } = exchange
  const { cid, path, headers } = target
  const found = await node.files.stat(cid, { signal })
  const name = query.get('filename') || path.slice(path.lastIndexOf('/') + 1) || cid.toString()
  if (query.has('torrent')) {
    if (found.type !== 'file') throw new HttpError(400, 'A torrent is made of one file.')
    return torrents.send(exchange, name, contentOfFile(node, found))
  }
  if (found.type === 'folder') return sendFolder(exchange, node, target)
  if (found.type === 'symlink')
    return exchange.reply(
      200,
      { ...headers, etag: `"${cid.toString()}"`, 'content-type': 'inode/symlink' },
      found.target,
    )

  const content = contentOfFile(node, found)
  if (answeredByConditions(exchange, content, headers)) return
  const download = query.get('download') === 'true'
  await sendContent(exchange, content, {
    ...headers,
    'content-type': typeByName(name) ?? typeByContent(await startOf(content, signal)),
    ...((download || query.has('filename')) && {
      'content-disposition': dispositionOf(download ? 'attachment' : 'inline', name),
    }),
  })
}

async function sendFolder(
  exchange: Exchange,
  node: Ringstore,
  { root, path, cid, headers }: ResolvedPath,
): Promise<void> {
  const { signal } = exchange
  const index = await node.files.stat(`${cid.toString()}/index.html`, { signal }).catch((error: unknown) => {
    if (!isAbsence(error)) throw asVolumeError(error)
  })
  if (index?.type === 'file') {
    if (redirectedToSlash(exchange)) return
    const page = { ...contentOfFile(node, index), etag: cid.toString() }
    return sendContent(exchange, page, { ...headers, 'content-type': 'text/html; charset=utf-8' })
  }

  async function* entries(): AsyncGenerator<FolderLink> {
    for await (const entry of node.files.ls(cid, { signal }))
      yield {
        name: entry.name,
        isFolder: entry.type === 'folder',
        size: entry.type === 'file' ? entry.sizeBytes : undefined,
      }
  }
  const etag = `DirIndex-1_CID-${cid.toString()}`
  const listed = { ...headers, etag: `"${etag}"`, 'cache-control': 'no-cache' }
  if (answeredByConditions(exchange, { etag }, listed)) return
  await sendListing(
    exchange,
    { title: `/ipfs/${root.toString()}/${path}`, hasParent: path !== '', headers: listed },
    entries(),
  )
}

async function startOf(content: Content, signal: AbortSignal): Promise<Buffer> {
  const pieces: Uint8Array[] = []
  for await (const piece of content.read({ end: SNIFFED_BYTES - 1, signal })) pieces.push(piece)
  return Buffer.concat(pieces)
}
