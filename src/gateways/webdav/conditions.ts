// A request's conditions. They are checked first against a read of the volume, which turns most failures away cheaply.
// A write whose conditions are about the volume then has them checked again inside its commit, which is a transaction.

import type { PathCondition, VolumeEntry } from '../../index.ts'
import { conditionFailed, evaluateConditions, WRITE_CONDITIONS } from '../../web/content.ts'
import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import type { Leniency } from '../../web/open-volumes.ts'
import { namesIn, pathOf } from '../../web/url-paths.ts'
import { ifHeaderHolds, namesAnEtag, readIfHeader, tokensIn } from './if-header.ts'
import { locate, type DavCall, type DavRequest, type Resource } from './resource.ts'

const NO_VOLUME = 'The path is in no volume. "ringstore volume create" makes one.'

export async function toRead(asked: DavRequest): Promise<DavCall> {
  const resource = await locate(asked.volumes, asked.exchange.rawPath, asked.signal)
  if (resource === undefined) throw new HttpError(404, NO_VOLUME)
  return withIfHeader(asked, resource, asked.volumes.leniency)
}

/** Fails unless a write's conditions hold now. `guardOf` has them hold until it is committed. */
export async function toWrite(asked: DavRequest): Promise<DavCall> {
  const { exchange, volumes } = asked
  // Whatever the operator accepts for reads, a condition is never answered from a state that may be old.
  const leniency = hasCondition(exchange) ? { ...volumes.leniency, allowStale: undefined } : volumes.leniency
  const resource = await locateToWrite(asked, leniency)
  if (resource === undefined) throw new HttpError(403, NO_VOLUME)
  if (!resource.volume.writable) throw new HttpError(403, 'This node has only a read token for the volume.')
  if (!headersHold(exchange, resource.entry)) throw conditionFailed()
  return withIfHeader(asked, resource, leniency)
}

/**
 * Whether a request depends on what the volume holds. Finder, Explorer and office programs send a lock's token with
 * every save. That is about this node's own locks, so such a write stays an ordinary one.
 */
function hasCondition(exchange: Exchange): boolean {
  return WRITE_CONDITIONS.some((name) => exchange.header(name) !== undefined) || namesAnEtag(exchange)
}

/** The request's conditions, as the volume takes them. Nothing, if it has none. */
export function conditionOf({ exchange, resource, locks, ifLists }: DavCall): PathCondition | undefined {
  if (!hasCondition(exchange)) return undefined
  return async (_entry, find) => {
    if (!headersHold(exchange, await find(resource.path))) return false
    // A transaction covers one volume. What the If header says of another was checked when that was read.
    const entryOf = async ({ volume, path, entry }: Resource) => (volume.id === resource.volume.id ? find(path) : entry)
    return ifHeaderHolds(ifLists, locks, entryOf)
  }
}

/**
 * The options that keep a PUT or DELETE from destroying what its client has ruled out. A client that holds a lock expects
 * no other writer, but a lock binds only this node's WebDAV clients. So its write names the version that was there when
 * the lock was checked, and the volume keeps any other.
 */
export function guardOf(call: DavCall): { onlyIf?: PathCondition; replaces?: string | null } {
  const onlyIf = conditionOf(call)
  if (onlyIf !== undefined) return { onlyIf }
  return call.ifLists.length > 0 ? { replaces: call.resource.entry?.version ?? null } : {}
}

function headersHold(exchange: Exchange, entry: VolumeEntry | undefined): boolean {
  const header = (name: string) => (WRITE_CONDITIONS.includes(name) ? exchange.header(name) : undefined)
  return evaluateConditions(header, entry && { etag: entry.version, mtimeMs: entry.mtimeMs }) === 'go'
}

async function withIfHeader(asked: DavRequest, resource: Resource, leniency: Leniency): Promise<DavCall> {
  const ifLists = await readIfHeader(asked, resource, leniency)
  if (!(await ifHeaderHolds(ifLists, asked.locks, async ({ entry }) => entry))) throw conditionFailed()
  return { ...asked, resource, ifLists, tokens: tokensIn(ifLists) }
}

/**
 * Finds what a write is aimed at. With --min-copies, the operator wants writes to go on while too few hosts answer to
 * prove the volume's state. A plain PUT or MKCOL can, since whatever it missed is merged with it as a concurrent write.
 * A condition or a refusal tells the client what is at the path, so those still need a proven state.
 */
async function locateToWrite(
  { exchange, volumes, signal }: DavRequest,
  leniency: Leniency,
): Promise<Resource | undefined> {
  const { method, rawPath } = exchange
  const { minCopies } = leniency
  const isPlain = ['PUT', 'MKCOL'].includes(method) && !hasCondition(exchange) && exchange.header('if') === undefined
  if (minCopies !== undefined && isPlain) {
    const resource = await locate(volumes, rawPath, signal, { minCopies, allowStale: true })
    if (resource?.entry === undefined || (method === 'PUT' && resource.entry.type === 'file')) return resource
  }
  return locate(volumes, rawPath, signal, leniency)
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
