import { conditionFailed, judge } from '../../web/content.ts'
import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/failure.ts'
import { namesIn, pathOf } from '../../web/names.ts'
import { checkIfHeader } from './if-header.ts'
import { locate, type DavCall, type DavRequest, type Resource } from './resource.ts'

const NO_VOLUME = 'The path is in no volume. "ringstore volume create" makes one.'

export async function toRead(asked: DavRequest): Promise<DavCall> {
  const resource = await locate(asked.volumes, asked.exchange.rawPath, asked.signal)
  if (resource === undefined) throw new HttpError(404, NO_VOLUME)
  return { ...asked, resource, tokens: await checkIfHeader({ ...asked, resource }) }
}

/** Fails unless a write's conditions hold now. Only `inTurn` keeps them so. */
export async function toWrite(asked: DavRequest): Promise<DavCall> {
  const { exchange } = asked
  const resource = await locateToWrite(asked)
  if (resource === undefined) throw new HttpError(403, NO_VOLUME)
  const { volume, entry } = resource
  if (!volume.writable) throw new HttpError(403, 'This node has only a read token for the volume.')
  if (judge((name) => exchange.header(name), entry && { etag: entry.version, mtimeMs: entry.mtimeMs }) !== 'go')
    throw conditionFailed()
  return { ...asked, resource, tokens: await checkIfHeader({ ...asked, resource }) }
}

/**
 * A turn keeps out only WebDAV's own writes. So a write with a condition names the version of which that held, as a
 * volume's `replaces`, and cannot destroy one that S3, a mount or a push has stored since.
 */
export function replacedBy({ exchange, resource }: DavCall): string | null | undefined {
  return isConditional(exchange) ? (resource.entry?.version ?? null) : undefined
}

function isConditional({ request }: Exchange): boolean {
  return Object.keys(request.headers).some((name) => /^if\b/.test(name))
}

/**
 * With fewer copies accepted, a PUT or MKCOL goes through on a state that may be stale, as an S3 put does. It meets
 * whatever it has missed as a concurrent write. A condition or a refusal says what is there, and so needs proof.
 */
async function locateToWrite({ exchange, volumes, signal }: DavRequest): Promise<Resource | undefined> {
  const { method, rawPath } = exchange
  const { minCopies } = volumes.leniency
  const isPlain = ['PUT', 'MKCOL'].includes(method) && !isConditional(exchange)
  if (minCopies !== undefined && isPlain) {
    const resource = await locate(volumes, rawPath, signal, { minCopies, allowStale: true })
    if (resource?.entry === undefined || (method === 'PUT' && resource.entry.type === 'file')) return resource
  }
  return locate(volumes, rawPath, signal)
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
