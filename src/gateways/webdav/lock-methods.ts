import { HttpError } from '../../web/http-error.ts'
import { entryAt } from '../../web/open-volumes.ts'
import { LOCKS, MAX_DAV_XML_BYTES } from '../limits.ts'
import { element, fields, tag, XML_HEAD, XML_TYPE, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, readXml } from '../xml.ts'
import { conditionOf, queueWrite } from './conditions.ts'
import type { Lock } from './lock-table.ts'
import { markupOf } from './multi-status.ts'
import { DAV, hrefOf, type DavCall, type DavRequest } from './resource.ts'

export const SUPPORTED_LOCKS = ['D:exclusive', 'D:shared'].map((scope) =>
  tag('D:lockentry', tag('D:lockscope', tag(scope)), tag('D:locktype', tag('D:write'))),
)

export async function lock(asked: DavRequest): Promise<void> {
  const request = await readXml(asked.exchange.body(), MAX_DAV_XML_BYTES)
  const call = await queueWrite(asked)
  const { exchange, resource, locks, tokens } = call
  const { entry } = resource
  const askedMs = Number(/^Second-(\d+)/i.exec(exchange.header('timeout') ?? '')?.[1] ?? Infinity) * 1000
  const expiresAtMs = Date.now() + Math.min(askedMs, LOCKS.longestMs)
  function answer(status: number, held: Lock): void {
    const body = element('D:prop', { 'xmlns:D': DAV }, tag('D:lockdiscovery', describeLock(held)))
    exchange.reply(status, { ...XML_TYPE, 'lock-token': `<${held.token}>` }, XML_HEAD + body.source)
  }

  if (request === undefined) {
    const refreshed = locks.covering(resource).find(({ token }) => tokens.has(token))
    if (refreshed === undefined) throw new HttpError(412, 'To refresh a lock, give its token in the If header.')
    return answer(200, Object.assign(refreshed, { expiresAtMs }))
  }
  if (request.name !== 'lockinfo') throw new MalformedXmlError('its root is not lockinfo.')
  const [owner] = elementsIn(request, 'owner').map(markupOf)
  if (owner !== undefined && owner.source.length > LOCKS.ownerChars)
    throw new HttpError(413, `A lock's owner may have ${LOCKS.ownerChars} characters.`)
  const exclusive = elementsIn(elementsIn(request, 'lockscope')[0], 'shared').length === 0
  if (entry === undefined) locks.check(resource, tokens, 'existence')
  const made = locks.add(resource, {
    href: hrefOf(resource),
    exclusive,
    deep: exchange.header('depth') !== '0',
    owner,
    expiresAtMs,
  })
  try {
    answer(entry === undefined && (await createEmpty(call)) ? 201 : 200, made)
  } catch (error) {
    locks.remove(made)
    throw error
  }
}

/**
 * A lock on a free path makes an empty file there. Returns false if another writer has just stored one, which stays.
 * File managers begin every new file in this way, so unless the request has a condition it is an ordinary write.
 */
async function createEmpty(call: DavCall): Promise<boolean> {
  const { resource, signal } = call
  const { volume, path } = resource
  const onlyIf = conditionOf(call)
  if (onlyIf !== undefined) return volume.writeFile(path, '', { flag: 'wx', onlyIf, signal }).then(() => true)
  const parent = await entryAt(volume, path.replace(/\/?[^/]*$/, ''), signal)
  if (parent?.type !== 'folder') throw new HttpError(409, 'The folder that would hold the file does not exist.')
  for await (const outcome of volume.writeMany([{ type: 'file', path, content: '', replaces: null }], { signal })) {
    if (outcome.status === 'refused') throw outcome.error
    if (outcome.status !== 'conflict') continue
    await volume.rm(outcome.copy, { force: true, signal })
    return false
  }
  return true
}

export async function unlock(asked: DavRequest): Promise<void> {
  const { exchange, resource, locks } = await queueWrite(asked)
  const held = locks.covering(resource).find(({ token }) => `<${token}>` === exchange.header('lock-token'))
  if (held === undefined) throw new HttpError(409, 'No lock on it has that token.')
  locks.remove(held)
  exchange.reply(204)
}

export function describeLock({ token, href, exclusive, deep, owner, expiresAtMs }: Lock): Markup {
  return tag(
    'D:activelock',
    fields({
      'D:locktype': tag('D:write'),
      'D:lockscope': tag(exclusive ? 'D:exclusive' : 'D:shared'),
      'D:depth': deep ? 'infinity' : 0,
    }),
    owner,
    tag('D:timeout', `Second-${Math.ceil((expiresAtMs - Date.now()) / 1000)}`),
    fields({ 'D:locktoken': tag('D:href', token), 'D:lockroot': tag('D:href', href) }),
  )
}
