import { conditionFailed } from '../../web/content.ts'
import { splitTarget } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import type { Locks } from './lock-table.ts'
import { locate, type DavCall, type Resource } from './resource.ts'

/** A list of conditions in brackets, perhaps after the URL that it and the next ones are about. */
const LIST = /\s*(?:<([^>]*)>\s*)?\(((?:\s*(?:not\s*)?(?:<[^>]*>|\[[^\]]*\]))+)\s*\)\s*/giy
const CONDITION = /(not\s*)?(?:<([^>]*)>|\[([^\]]*)\])/gi

/** Fails unless one of the `If` header's lists holds, and gives the lock tokens that it shows. */
export async function checkIfHeader({
  exchange,
  resource,
  locks,
  volumes,
  signal,
}: Omit<DavCall, 'tokens'>): Promise<Set<string>> {
  const header = exchange.header('if') ?? ''
  const lists = [...header.matchAll(LIST)]
  if (lists.map(([text]) => text).join('') !== header) throw new HttpError(400, 'The If header is malformed.')
  const tokens = new Set<string>()
  let holds = lists.length === 0
  let about: Resource | undefined = resource
  for (const [, url, text] of lists) {
    if (url !== undefined) about = await locate(volumes, splitTarget(url).path, signal)
    const conditions = [...text!.matchAll(CONDITION)]
    for (const [, not, token] of conditions) if (not === undefined && token !== undefined) tokens.add(token)
    holds ||= conditions.every(([, not, token, etag]) => matches(locks, about, token, etag) === (not === undefined))
  }
  if (!holds) throw conditionFailed()
  return tokens
}

function matches(
  locks: Locks,
  resource: Resource | undefined,
  token: string | undefined,
  etag: string | undefined,
): boolean {
  if (resource === undefined) return false
  if (token !== undefined) return locks.covering(resource).some((lock) => lock.token === token)
  return resource.entry !== undefined && etag === `"${resource.entry.version}"`
}
