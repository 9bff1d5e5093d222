import { TooLargeError } from '../../errors.ts'
import type { Metadata, VolumeEntry } from '../../index.ts'
import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import { typeOfFile } from '../../web/media-type.ts'
import { MAX_DAV_XML_BYTES } from '../limits.ts'
import { tag, type Child, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, readXml, textIn, type XmlElement } from '../xml.ts'
import { conditionOf, queueWrite, toRead } from './conditions.ts'
import { describeLock, SUPPORTED_LOCKS } from './lock-methods.ts'
import type { Lock } from './lock-table.ts'
import { named, responseOf, sendMultiStatus } from './multi-status.ts'
import { DAV, existing, hrefOf, sizeOf, type DavRequest } from './resource.ts'
import { storedProperties, storedNameOf, storedValueOf, type Property } from './stored-properties.ts'

/** These follow from the entry, and cannot be set. */
const LIVE = /^(resourcetype|getlastmodified|getetag|getcontentlength|getcontenttype|supportedlock|lockdiscovery)$/

/** Something to describe. The root and the volumes in it need only some of an entry. */
export interface Subject {
  href: string
  entry: VolumeEntry
  locks: Lock[]
}

export async function propfind(asked: DavRequest): Promise<void> {
  const { exchange, resource, locks, signal } = await toRead(asked)
  const { volume, name, path } = resource
  const self = existing(resource)
  const subjectOf = (entry: VolumeEntry): Subject => ({
    href: hrefOf({ name, path: entry.path, entry }),
    entry,
    locks: locks.covering({ volume, path: entry.path }),
  })
  await answerPropfind(exchange, self.type === 'folder', async function* (withChildren) {
    yield subjectOf(self)
    if (withChildren) for await (const entry of volume.walk(path, { recursive: false, signal })) yield subjectOf(entry)
  })
}

export async function answerPropfind(
  exchange: Exchange,
  isFolder: boolean,
  find: (withChildren: boolean) => AsyncIterable<Subject>,
): Promise<void> {
  const request = await readXml(exchange.body(), MAX_DAV_XML_BYTES)
  if (request !== undefined && request.name !== 'propfind') throw new MalformedXmlError('its root is not propfind.')
  const depth = exchange.header('depth') ?? '1'
  if (isFolder && depth !== '0' && depth !== '1') throw new HttpError(403, 'A folder is listed with a Depth of 0 or 1.')
  const [wanted] = elementsIn(request, 'prop')
  const namesOnly = elementsIn(request, 'propname').length > 0

  async function* responses(subjects: AsyncIterable<Subject>): AsyncGenerator<Markup> {
    for await (const subject of subjects) {
      const properties = propertiesOf(subject)
      const groups = { 200: [] as Markup[], 404: [] as Markup[] }
      for (const asked of wanted === undefined ? properties : elementsIn(wanted)) {
        const found = properties.find(({ uri, name }) => uri === asked.uri && name === asked.name)
        groups[found === undefined ? 404 : 200].push(named(asked, namesOnly ? '' : found?.value))
      }
      yield responseOf(subject.href, groups)
    }
  }
  await sendMultiStatus(exchange, responses(find(isFolder && depth === '1')))
}

/** Either all of the changes are made, or none is. */
export async function proppatch(asked: DavRequest): Promise<void> {
  const request = await readXml(asked.exchange.body(), MAX_DAV_XML_BYTES)
  const call = await queueWrite(asked)
  const { exchange, resource, locks, tokens, signal } = call
  const { volume, path } = resource
  existing(resource)
  locks.check(resource, tokens, 'content')
  if (request?.name !== 'propertyupdate') throw new MalformedXmlError('its root is not propertyupdate.')
  const changes = elementsIn(request).flatMap((step) =>
    elementsIn(step, 'prop').flatMap((group) =>
      elementsIn(group).map((property) => ({
        property,
        removes: step.name === 'remove',
        time: timeIn(group, property),
      })),
    ),
  )
  const answer = (statusOf: (property: XmlElement) => number): Promise<void> => {
    const groups: Record<number, Markup[]> = {}
    for (const { property } of changes) (groups[statusOf(property)] ??= []).push(named(property))
    return sendMultiStatus(exchange, [responseOf(hrefOf(resource), groups)])
  }
  const isFixed = ({ uri, name }: XmlElement): boolean => path === '' || (uri === DAV && LIVE.test(name))
  if (changes.some(({ property }) => isFixed(property))) return answer((property) => (isFixed(property) ? 403 : 424))

  function changed(metadata: Metadata): Metadata {
    const next = new Map(Object.entries(metadata))
    for (const { property, removes } of changes.filter(({ time }) => time === undefined)) {
      if (removes) next.delete(storedNameOf(property))
      else next.set(storedNameOf(property), storedValueOf(property))
    }
    return Object.fromEntries(next)
  }
  const mtimeMs = changes.findLast(({ time }) => time !== undefined)?.time?.getTime()
  try {
    if (changes.length > 0) await volume.updateMetadata(path, changed, { mtimeMs, onlyIf: conditionOf(call), signal })
  } catch (error) {
    if (error instanceof TooLargeError) return answer(() => 507)
    throw error
  }
  await answer(() => 200)
}

/** ownCloud's clients and Windows each set a file's time by a property of their own. */
function timeIn(group: XmlElement, { uri, name }: XmlElement): Date | undefined {
  const isOwnCloud = uri === DAV && name === 'lastmodified'
  if (!isOwnCloud && name !== 'Win32LastModifiedTime') return undefined
  const text = textIn(group, name) || 'none'
  const time = new Date(isOwnCloud ? Number(text) * 1000 : text)
  return Number.isNaN(time.getTime()) ? undefined : time
}

function propertiesOf({ entry, locks }: Subject): Property[] {
  const live: Record<string, Child> = {
    resourcetype: entry.type === 'folder' ? tag('D:collection') : '',
    getlastmodified: new Date(entry.mtimeMs).toUTCString(),
    supportedlock: SUPPORTED_LOCKS,
    lockdiscovery: locks.map(describeLock),
    // A folder's version does not follow what is in it, so clients must not take it for an ETag.
    ...(entry.type !== 'folder' && {
      getetag: `"${entry.version}"`,
      getcontentlength: sizeOf(entry),
      getcontenttype: typeOfFile(entry.path, entry.metadata),
    }),
  }
  return [
    ...Object.entries(live).map(([name, value]) => ({ uri: DAV, name, value })),
    ...storedProperties(entry.metadata),
  ]
}
