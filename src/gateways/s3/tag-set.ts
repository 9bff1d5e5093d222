// The tags of a bucket, and those that a form gives its object.

import { MAX_S3_XML_BYTES, S3 } from '../limits.ts'
import { fields, tag, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, readXml, textIn, type XmlElement } from '../xml.ts'
import type { S3Call } from './call.ts'
import { S3Error } from './errors.ts'
import { xmlOf } from './payload.ts'

const SETTING = 's3/tags'

export async function putBucketTagging(call: S3Call): Promise<void> {
  const { objects } = await call.writableVolume()
  const tags = tagsIn(await xmlOf(call, 'Tagging'), S3.bucketTags)
  const text = Object.keys(tags).length === 0 ? undefined : tag('Tagging', tagSetOf(tags)).source
  await objects.setSetting(SETTING, text, { signal: call.signal })
  call.exchange.reply(204)
}

export async function getBucketTagging(call: S3Call): Promise<void> {
  const text = await (await call.volume()).objects.getSetting(SETTING, { signal: call.signal })
  if (text === undefined)
    throw new S3Error('NoSuchTagSet', 'The bucket has no tags.', undefined, { BucketName: call.bucket })
  call.answer('Tagging', tagSetOf(await tagsInXml(text, S3.bucketTags)))
}

export async function deleteBucketTagging(call: S3Call): Promise<void> {
  await (await call.writableVolume()).objects.setSetting(SETTING, undefined, { signal: call.signal })
  call.exchange.reply(204)
}

export async function tagsInXml(text: string, most = 10): Promise<Record<string, string>> {
  return tagsIn(await readXml([Buffer.from(text)], MAX_S3_XML_BYTES), most)
}

function tagsIn(root: XmlElement | undefined, most: number): Record<string, string> {
  const [set] = elementsIn(root, 'TagSet')
  if (root?.name !== 'Tagging' || set === undefined) throw new MalformedXmlError('it needs a Tagging with a TagSet.')
  const pairs = elementsIn(set, 'Tag').map((one) => [textIn(one, 'Key') ?? '', textIn(one, 'Value') ?? ''] as const)
  if (pairs.length > most) throw new S3Error('InvalidTag', `There may be ${most} tags.`)
  if (pairs.some(([key, value]) => key === '' || key.length > 128 || value.length > 256 || key.startsWith('aws:')))
    throw new S3Error(
      'InvalidTag',
      'A tag has a key of 1 to 128 characters that does not begin with "aws:", and a value of up to 256.',
    )
  if (new Map(pairs).size < pairs.length) throw new S3Error('InvalidTag', 'Two tags have the same key.')
  return Object.fromEntries(pairs)
}

function tagSetOf(tags: Record<string, string>): Markup {
  return tag(
    'TagSet',
    Object.entries(tags).map(([Key, Value]) => tag('Tag', fields({ Key, Value }))),
  )
}
