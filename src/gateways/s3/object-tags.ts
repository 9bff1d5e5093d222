import { codeOf } from '../../errors.ts'
import type { Tags } from '../../index.ts'
import { fields, tag, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, textIn, type XmlElement } from '../xml.ts'
import type { S3Call } from './call.ts'
import { noSuchKey, S3Error } from './errors.ts'
import { requireObject, versionHeader } from './object-headers.ts'
import { xmlOf } from './payload.ts'
import { tagsInXml } from './tag-set.ts'

type Pair = [key: string, value: string]

export async function getObjectTagging(call: S3Call): Promise<void> {
  const object = await requireObject(call, await call.volume())
  const pairs = Object.entries(await object.getTags()).sort(([a], [b]) => (a < b ? -1 : 1))
  call.answer('Tagging', tag('TagSet', tagElements(pairs)), versionHeader(object))
}

export async function putObjectTagging(call: S3Call): Promise<void> {
  const [set] = elementsIn(await xmlOf(call, 'Tagging'), 'TagSet')
  if (set === undefined) throw new MalformedXmlError('it needs a TagSet.')
  call.exchange.reply(200, await setTags(call, await tagsAmong(set)))
}

export async function deleteObjectTagging(call: S3Call): Promise<void> {
  call.exchange.reply(204, await setTags(call, {}))
}

/** The header has the form of a URL's query. */
export async function tagsInHeader(call: S3Call): Promise<Tags | undefined> {
  const text = Buffer.from(call.header('x-amz-tagging') ?? '', 'latin1').toString()
  if (text === '') return undefined
  const pairs = [...new URLSearchParams(text)]
  if (new Map(pairs).size < pairs.length) throw new S3Error('InvalidArgument', 'x-amz-tagging names a tag twice.')
  return checked(pairs)
}

/** The tags that are an element's children. */
export function tagsAmong(parent: XmlElement | undefined): Promise<Tags> {
  return checked(elementsIn(parent, 'Tag').map((one) => [textIn(one, 'Key') ?? '', textIn(one, 'Value') ?? '']))
}

export function tagElements(pairs: Pair[]): Markup[] {
  return pairs.map(([Key, Value]) => tag('Tag', fields({ Key, Value })))
}

/** Tags are held to the same rules however they have come. */
async function checked(pairs: Pair[]): Promise<Tags> {
  if (pairs.flat().some((text) => /\p{Cc}/u.test(text)))
    throw new S3Error('InvalidTag', 'A tag cannot have control characters.')
  return tagsInXml(tag('Tagging', tag('TagSet', tagElements(pairs))).source)
}

async function setTags(call: S3Call, tags: Tags): Promise<Record<string, string>> {
  const { key, params, signal } = call
  const volume = await call.writableVolume()
  try {
    return versionHeader(await volume.objects.setTags(key, tags, { versionId: params.get('versionId'), signal }))
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error
    // This tells a missing key from a missing version, and both from a delete marker.
    await requireObject(call, volume)
    throw noSuchKey(key)
  }
}
