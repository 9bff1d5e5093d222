import { contentOf, sendContent } from '../../web/content.ts'
import { splitTarget } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import { typeOfFile } from '../../web/media-type.ts'
import { isName } from '../../web/url-paths.ts'
import { sendListing, type FolderLink } from '../folder-page.ts'
import { queueWrite, replacedBy, toRead } from './conditions.ts'
import { existing, locate, sizeOf, type DavRequest, type Resource } from './resource.ts'

/** Serves HEAD too. */
export async function get(asked: DavRequest): Promise<void> {
  const { exchange, resource, signal } = await toRead(asked)
  const { volume, name, path } = resource
  const entry = existing(resource)
  async function* children(): AsyncGenerator<FolderLink> {
    for await (const child of volume.walk(path, { recursive: false, signal })) {
      const isFolder = child.type === 'folder'
      yield { name: child.path.split('/').at(-1)!, isFolder, size: isFolder ? undefined : sizeOf(child) }
    }
  }
  if (entry.type === 'folder') return sendListing(exchange, { title: `${name}/${path}`, hasParent: true }, children())
  const validators = { etag: entry.version, mtimeMs: entry.mtimeMs }
  const content =
    entry.target === undefined ? { ...entry, ...validators } : contentOf(Buffer.from(entry.target), validators)
  await sendContent(exchange, content, {
    'content-type': typeOfFile(path, entry.metadata),
    'cache-control': 'private, no-cache',
  })
}

export async function mkcol(asked: DavRequest): Promise<void> {
  const { exchange, resource, locks, tokens, signal } = await queueWrite(asked)
  if (exchange.hasBody) throw new HttpError(415, 'MKCOL takes no body.')
  if (resource.entry !== undefined) throw new HttpError(405, 'Something is at that path already.')
  locks.check(resource, tokens, 'existence')
  await resource.volume.mkdir(resource.path, { signal })
  exchange.reply(201)
}

export async function remove(asked: DavRequest): Promise<void> {
  const call = await queueWrite(asked)
  const { exchange, resource, locks, tokens, signal } = call
  const { path } = resource
  const entry = existing(resource)
  if (path === '') throw new HttpError(403, 'A volume is removed with "ringstore volume rm".')
  const namesFolder = exchange.rawPath.endsWith('/')
  if (namesFolder && entry.type !== 'folder') throw new HttpError(404, 'The volume has no folder at that path.')
  locks.check(resource, tokens, 'existence')
  await removeShown(resource, signal, replacedBy(call))
  locks.removeWithin(resource)
  exchange.reply(204)
}

/**
 * Removes a file or folder. S3 can store keys that are not paths, such as `a//b`, and WebDAV's listings leave those
 * out. The client would delete data that it has never been shown, so a folder that holds such a key is refused.
 */
async function removeShown(
  { volume, path, entry }: Resource,
  signal: AbortSignal,
  replaces?: string | null,
): Promise<void> {
  for await (const inner of entry?.type === 'folder' ? volume.walk(path, { signal }) : []) {
    if (!inner.path.split('/').every(isName))
      throw new HttpError(
        409,
        `The folder holds the key ${JSON.stringify(inner.path)}, which only S3 can show or delete.`,
      )
  }
  await volume.rm(path, { recursive: true, replaces, signal })
}

/** Serves COPY and MOVE. Either is one commit, unless a folder is replaced or replaces something. */
export async function relocate(asked: DavRequest): Promise<void> {
  const destination = asked.exchange.header('destination')
  if (destination === undefined) throw new HttpError(400, 'The request needs a Destination.')
  const { exchange, resource, locks, tokens, volumes, signal } = await queueWrite(asked, splitTarget(destination).path)
  const { volume, path: from } = resource
  const source = existing(resource)
  const moves = exchange.method === 'MOVE'
  const target = await locate(volumes, splitTarget(destination).path, signal)
  if (target?.volume.id !== volume.id) throw new HttpError(502, 'The destination has to be in the same volume.')
  const { path: to, entry: old } = target
  const isWithin = (inner: string, outer: string): boolean => outer === '' || `${inner}/`.startsWith(`${outer}/`)
  if (isWithin(to, from) || isWithin(from, to)) throw new HttpError(403, 'Neither path may be inside the other.')
  if (old !== undefined && exchange.header('overwrite')?.toUpperCase() === 'F')
    throw new HttpError(412, 'Something is at the destination.')
  locks.check(target, tokens, old?.type === 'file' ? 'content' : 'existence')
  if (moves) locks.check(resource, tokens, 'existence')

  if (old !== undefined && (old.type === 'folder' || source.type === 'folder')) {
    if (old.type === 'folder' && (await volume.objects.get(to, { signal })) !== undefined)
      throw new HttpError(409, 'The destination is both a folder and a key, and only the folder was named.')
    await removeShown(target, signal, old.version)
  }
  // Whatever another writer has put at the destination since it was checked is kept, as a conflict copy.
  if (moves) await volume.rename(from, to, { replaces: old?.version ?? null, signal })
  else if (source.type === 'folder' && exchange.header('depth') === '0') await volume.mkdir(to, { signal })
  else await volume.cp(from, to, { recursive: true, replaces: old?.version ?? null, signal })
  if (moves) locks.removeWithin(resource)
  exchange.reply(old === undefined ? 201 : 204)
}
