import { conditionFailed, evaluateConditions } from '../../web/content.ts'
import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import { namesIn, pathOf } from '../../web/url-paths.ts'
import { checkIfHeader } from './if-header.ts'
import { locate, type DavCall, type DavRequest, type Resource } from './resource.ts'

const NO_VOLUME = 'The path is in no volume. "ringstore volume create" makes one.'

export async function toRead(asked: DavRequest): Promise<DavCall> {
  const resource = await locate(asked.volumes, asked.exchange.rawPath, asked.signal)
  if (resource === undefined) throw new HttpError(404, NO_VOLUME)
  return { ...asked, resource, tokens: await checkIfHeader({ ...asked, resource }) }
}

/** Fails unless a write's conditions hold now. Only `queueWrite` keeps other writes from changing that. */
export async function toWrite(asked: DavRequest): Promise<DavCall> {
  const { exchange } = asked
  const resource = await locateToWrite(asked)
  if (resource === undefined) throw new HttpError(403, NO_VOLUME)
  const { volume, entry } = resource
  if (!volume.writable) throw new HttpError(403, 'This node has only a read token for the volume.')
  if (
    evaluateConditions((name) => exchange.header(name), entry && { etag: entry.version, mtimeMs: entry.mtimeMs }) !==
    'go'
  )
    throw conditionFailed()
  return { ...asked, resource, tokens: await checkIfHeader({ ...asked, resource }) }
}

/**
 * The version that a conditional write may replace. The write queue holds back only WebDAV's own writes, so S3, a mount
 * or a push may store a new version after the condition was checked. The write therefore names the version that was
 * checked, and the volume keeps any other as a conflict copy.
 */
export function replacedBy({ exchange, resource }: DavCall): string | null | undefined {
  return isConditional(exchange) ? (resource.entry?.version ?? null) : undefined
}

function isConditional({ request }: Exchange): boolean {
  return Object.keys(request.headers).some((name) => /^if\b/.test(name))
}

/**
 * Finds what a write is aimed at. With --min-copies, the operator wants writes to go on while too few hosts answer to
 * prove the volume's state. A plain PUT or MKCOL can, since whatever it missed is merged with it as a concurrent write.
 * A condition or a refusal tells the client what is at the path, so those still need a proven state.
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
export async function queueWrite(asked: DavRequest, ...otherRawPaths: string[]): Promise<DavCall> {
  const { exchange, volumes, writes, signal } = asked
  const paths = [exchange.rawPath, ...otherRawPaths].map((rawPath) => pathOf(namesIn(rawPath).slice(1)))
  const [name] = namesIn(exchange.rawPath)
  const volume = name === undefined ? undefined : await volumes.find(name)
  if (volume === undefined) throw new HttpError(403, NO_VOLUME)
  await writes.take(volume.id, paths, signal)
  return toWrite(asked)
}
