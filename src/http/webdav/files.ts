import { contentOf, sendContent } from '../web/content.ts'
import { splitTarget } from '../web/exchange.ts'
import { HttpError } from '../web/failure.ts'
import { sendListing } from '../web/listing.ts'
import { typeOfFile } from '../web/media-type.ts'
import { existing, locate, sizeOf, type DavCall } from './resource.ts'
import { isStoredProperty } from './stored-properties.ts'

/** Serves HEAD too. */
export async function get({ exchange, resource, signal }: DavCall): Promise<void> {
  const { volume, name, path } = resource
  const entry = existing(resource)
  if (entry.type === 'folder') {
    const entries = (await volume.readdir(path, { withFileTypes: true, signal })).map((child) => {
      const isFolder = child.isDirectory()
      return { name: child.name, isFolder, size: isFolder ? undefined : sizeOf(child) }
    })
    return sendListing(exchange, { title: `${name}/${path}`, hasParent: true }, entries)
  }
  const validators = { etag: entry.version, mtimeMs: entry.mtimeMs }
  const content =
    entry.target === undefined ? { ...entry, ...validators } : contentOf(Buffer.from(entry.target), validators)
  await sendContent(exchange, content, {
    'content-type': typeOfFile(path, entry.metadata),
    'cache-control': 'private, no-cache',
  })
}

export async function put({ exchange, resource, locks, tokens, signal }: DavCall): Promise<void> {
  const { volume, path, entry } = resource
  if (entry !== undefined && entry.type !== 'file') throw new HttpError(405, `A ${entry.type} is at that path.`)
  if (exchange.header('content-range') !== undefined) throw new HttpError(400, 'A file can only be written whole.')
  if ((exchange.header('content-encoding') ?? 'identity') !== 'identity')
    throw new HttpError(415, 'The body cannot be encoded.')
  locks.check(resource, tokens, entry === undefined ? 'existence' : 'content')
  const seconds = exchange.header('x-oc-mtime')
  await volume.writeFile(path, await exchange.toStore(exchange.body()), {
    flag: exchange.header('if-none-match') === '*' ? 'wx' : 'w',
    mtimeMs: seconds === undefined ? undefined : Number(seconds) * 1000,
    metadata: Object.fromEntries(Object.entries(entry?.metadata ?? {}).filter(([name]) => isStoredProperty(name))),
    signal,
  })
  exchange.reply(entry === undefined ? 201 : 204, seconds === undefined ? {} : { 'x-oc-mtime': 'accepted' })
}

export async function mkcol({ exchange, resource, locks, tokens, signal }: DavCall): Promise<void> {
  if (exchange.hasBody) throw new HttpError(415, 'MKCOL takes no body.')
  if (resource.entry !== undefined) throw new HttpError(405, 'Something is at that path already.')
  locks.check(resource, tokens, 'existence')
  await resource.volume.mkdir(resource.path, { signal })
  exchange.reply(201)
}

export async function remove({ exchange, resource, locks, tokens, signal }: DavCall): Promise<void> {
  existing(resource)
  if (resource.path === '') throw new HttpError(403, 'A volume is removed with "ringstore volume rm".')
  locks.check(resource, tokens, 'existence')
  await resource.volume.rm(resource.path, { recursive: true, signal })
  locks.removeWithin(resource)
  exchange.reply(204)
}

/** Serves COPY and MOVE. Either is one commit, unless a folder is replaced or replaces something. */
export async function relocate({ exchange, resource, locks, tokens, volumes, signal }: DavCall): Promise<void> {
  const { volume, path: from } = resource
  const source = existing(resource)
  const moves = exchange.method === 'MOVE'
  const destination = exchange.header('destination')
  if (destination === undefined) throw new HttpError(400, 'The request needs a Destination.')
  const target = await locate(volumes, splitTarget(destination).path, signal)
  if (target?.volume.id !== volume.id) throw new HttpError(502, 'The destination has to be in the same volume.')
  const { path: to, entry: old } = target
  const isWithin = (inner: string, outer: string): boolean => outer === '' || `${inner}/`.startsWith(`${outer}/`)
  if (isWithin(to, from) || isWithin(from, to)) throw new HttpError(403, 'Neither path may be inside the other.')
  if (old !== undefined && exchange.header('overwrite')?.toUpperCase() === 'F')
    throw new HttpError(412, 'Something is at the destination.')
  locks.check(target, tokens, old?.type === 'file' ? 'content' : 'existence')
  if (moves) locks.check(resource, tokens, 'existence')

  if (old !== undefined && (old.type === 'folder' || source.type === 'folder'))
    await volume.rm(to, { recursive: true, signal })
  if (moves) await volume.rename(from, to, { signal })
  else if (source.type === 'folder' && exchange.header('depth') === '0') await volume.mkdir(to, { signal })
  else await volume.cp(from, to, { recursive: true, signal })
  if (moves) locks.removeWithin(resource)
  exchange.reply(old === undefined ? 201 : 204)
}
