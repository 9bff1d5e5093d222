import { conditionFailed, judge } from '../web/content.ts'
import { HttpError } from '../web/failure.ts'
import { namesIn, pathOf } from '../web/names.ts'
import { checkIfHeader } from './if-header.ts'
import { locate, type DavCall, type DavRequest } from './resource.ts'

const NO_VOLUME = 'The path is in no volume. "ringstore volume create" makes one.'

export async function toRead(asked: DavRequest, version?: string): Promise<DavCall> {
  const resource = await locate(asked.volumes, asked.exchange.rawPath, asked.signal, version)
  if (resource === undefined) throw new HttpError(404, NO_VOLUME)
  return { ...asked, resource, tokens: await checkIfHeader({ ...asked, resource }) }
}

/** Fails unless a write's conditions hold now. Only `inTurn` keeps them so. */
export async function toWrite(asked: DavRequest): Promise<DavCall> {
  const { exchange, volumes, signal } = asked
  const resource = await locate(volumes, exchange.rawPath, signal)
  if (resource === undefined) throw new HttpError(403, NO_VOLUME)
  const { volume, entry } = resource
  if (!volume.writable) throw new HttpError(403, 'This node has only a read token for the volume.')
  if (judge((name) => exchange.header(name), entry && { etag: entry.version, mtimeMs: entry.mtimeMs }) !== 'go')
    throw conditionFailed()
  return { ...asked, resource, tokens: await checkIfHeader({ ...asked, resource }) }
}

/**
 * Checks a write's conditions, and keeps other WebDAV writes off its paths until it has been answered. The body has to
 * have been read, or a slow client would hold up the others.
 */
export async function inTurn(asked: DavRequest, ...otherRawPaths: string[]): Promise<DavCall> {
  const { exchange, volumes, turns, signal } = asked
  const paths = [exchange.rawPath, ...otherRawPaths].map((rawPath) => pathOf(namesIn(rawPath).slice(1)))
  const [name] = namesIn(exchange.rawPath)
  const volume = name === undefined ? undefined : await volumes.find(name)
  if (volume === undefined) throw new HttpError(403, NO_VOLUME)
  await turns.take(volume.id, paths, signal)
  return toWrite(asked)
}
