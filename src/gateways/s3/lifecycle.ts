// A bucket's lifecycle configuration, as the volume's rules and back. The volume applies them.

import { randomUUID } from 'node:crypto'
import type { LifecycleRule } from '../../index.ts'
import { DAY_MS } from '../../limits.ts'
import { fields, tag, type Child, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, textIn, type XmlElement } from '../xml.ts'
import type { S3Call } from './call.ts'
import { notImplemented, S3Error } from './errors.ts'
import { tagElements, tagsAmong } from './object-tags.ts'
import { xmlOf } from './payload.ts'

/** S3's own bounds, but for `days`, which keeps every date within what JavaScript can write. */
const MOST = { rules: 1000, idChars: 255, newerVersions: 100, days: 10_000_000 }
const FILTERS = ['Prefix', 'Tag', 'ObjectSizeGreaterThan', 'ObjectSizeLessThan']
const ACTIONS = ['Expiration', 'NoncurrentVersionExpiration', 'AbortIncompleteMultipartUpload']

/** Terraform waits until it reads back what it has put, this header included. It means nothing without transitions. */
const MINIMUM_SIZE = 'x-amz-transition-default-minimum-object-size'
const DEFAULT_MINIMUM_SIZE = 'all_storage_classes_128K'

export async function putBucketLifecycle(call: S3Call): Promise<void> {
  const { objects } = await call.writableVolume()
  const minimumSize = call.header(MINIMUM_SIZE) ?? DEFAULT_MINIMUM_SIZE
  if (![DEFAULT_MINIMUM_SIZE, 'varies_by_storage_class'].includes(minimumSize))
    throw new S3Error('InvalidArgument', `${MINIMUM_SIZE} is ${DEFAULT_MINIMUM_SIZE} or varies_by_storage_class.`)
  const elements = elementsIn(only(await xmlOf(call, 'LifecycleConfiguration'), ['Rule']))
  if (elements.length === 0 || elements.length > MOST.rules)
    throw new MalformedXmlError(`it needs 1 to ${MOST.rules} rules.`)
  const rules = await Promise.all(elements.map(ruleIn))
  if (minimumSize !== DEFAULT_MINIMUM_SIZE) rules[0]!.metadata = { ...rules[0]!.metadata, [MINIMUM_SIZE]: minimumSize }
  await objects.setLifecycle(rules, { signal: call.signal })
  call.exchange.reply(200, { [MINIMUM_SIZE]: minimumSize })
}

export async function getBucketLifecycle(call: S3Call): Promise<void> {
  const rules = await (await call.volume()).objects.getLifecycle({ signal: call.signal })
  if (rules.length === 0) {
    const details = { BucketName: call.bucket }
    throw new S3Error('NoSuchLifecycleConfiguration', 'The bucket has no lifecycle rules.', undefined, details)
  }
  const minimumSize = rules[0]!.metadata?.[MINIMUM_SIZE] ?? DEFAULT_MINIMUM_SIZE
  call.answer('LifecycleConfiguration', rules.map(elementOf), { [MINIMUM_SIZE]: minimumSize })
}

export async function deleteBucketLifecycle(call: S3Call): Promise<void> {
  await (await call.writableVolume()).objects.setLifecycle([], { signal: call.signal })
  call.exchange.reply(204)
}

async function ruleIn(rule: XmlElement): Promise<LifecycleRule> {
  if (elementsIn(rule).some(({ name }) => name.endsWith('Transition')))
    throw notImplemented('transitions, as it has one storage class')
  only(rule, ['ID', 'Status', 'Prefix', 'Filter', ...ACTIONS])
  const [id, status] = [textIn(rule, 'ID') || randomUUID(), textIn(rule, 'Status')?.trim()]
  if (id.length > MOST.idChars) throw new S3Error('InvalidArgument', `A rule's ID may have ${MOST.idChars} characters.`)
  if (status !== 'Enabled' && status !== 'Disabled')
    throw new MalformedXmlError("a rule's Status is Enabled or Disabled.")
  const [filter, actions] = [await filterIn(rule), actionsIn(rule)]
  const picks = (filter.tags ?? filter.largerThanBytes ?? filter.smallerThanBytes) !== undefined
  if (picks && (actions.abortUploadsAfterMs !== undefined || actions.removeLoneMarkers === true))
    throw new S3Error('InvalidRequest', 'A rule cannot pick uploads or delete markers by tags or size.')
  return { id, ...(status === 'Disabled' && { disabled: true }), ...filter, ...actions }
}

/** `metadata.form` tells how the filter was written, so that it reads back the same. */
async function filterIn(rule: XmlElement): Promise<Partial<LifecycleRule>> {
  const filter = only(elementsIn(rule, 'Filter')[0], ['And', ...FILTERS])
  const prefix = textIn(rule, 'Prefix')
  if ((filter === undefined) === (prefix === undefined))
    throw new MalformedXmlError('a rule needs a Filter or a Prefix, and not both. An empty Filter picks every object.')
  if (filter === undefined) return { prefix, metadata: { form: 'Prefix' } }
  if (elementsIn(filter).length > 1)
    throw new MalformedXmlError('a Filter with several parts needs an And around them.')
  const and = only(elementsIn(filter, 'And')[0], FILTERS)
  const parts = and ?? filter
  const tags = await tagsAmong(parts)
  return {
    prefix: textIn(parts, 'Prefix'),
    tags: Object.keys(tags).length === 0 ? undefined : tags,
    largerThanBytes: numberIn(parts, 'ObjectSizeGreaterThan', 0, Number.MAX_SAFE_INTEGER),
    smallerThanBytes: numberIn(parts, 'ObjectSizeLessThan', 1, Number.MAX_SAFE_INTEGER),
    ...(and && { metadata: { form: 'And' } }),
  }
}

function actionsIn(rule: XmlElement): Partial<LifecycleRule> {
  const [current, old, uploads] = ACTIONS.map((name) => elementsIn(rule, name)[0])
  if ((current ?? old ?? uploads) === undefined)
    throw new S3Error('InvalidRequest', `A rule needs at least one of ${ACTIONS.join(', ')}.`)
  only(current, ['Days', 'Date', 'ExpiredObjectDeleteMarker'])
  only(old, ['NoncurrentDays', 'NewerNoncurrentVersions'])
  only(uploads, ['DaysAfterInitiation'])
  if (current !== undefined && elementsIn(current).length !== 1)
    throw new MalformedXmlError('an Expiration has one of Days, Date and ExpiredObjectDeleteMarker.')
  const markers = textIn(current, 'ExpiredObjectDeleteMarker')?.trim().toLowerCase()
  if (markers !== undefined && markers !== 'true' && markers !== 'false')
    throw new MalformedXmlError('ExpiredObjectDeleteMarker is true or false.')
  return {
    expireAfterMs: textIn(current, 'Days') === undefined ? undefined : periodIn(current!, 'Days'),
    expireAtMs: dateIn(current),
    removeLoneMarkers: markers === undefined ? undefined : markers === 'true',
    expireOldAfterMs: old && periodIn(old, 'NoncurrentDays'),
    keepOldVersions: numberIn(old, 'NewerNoncurrentVersions', 1, MOST.newerVersions),
    abortUploadsAfterMs: uploads && periodIn(uploads, 'DaysAfterInitiation'),
  }
}

/** To pass over a filter that is misspelt, repeated or bare text would expire more than was meant. */
function only(parent: XmlElement | undefined, names: string[]): XmlElement | undefined {
  if (parent?.children.some((child) => typeof child === 'string' && child.trim() !== '') === true)
    throw new MalformedXmlError(`${parent.name} has no text of its own. It takes ${names.join(', ')}.`)
  const seen = new Set<string>()
  for (const { name } of elementsIn(parent)) {
    if (!names.includes(name)) throw new MalformedXmlError(`${parent!.name} has no element ${name}.`)
    if (seen.has(name)) throw new MalformedXmlError(`${parent!.name} may have only one ${name}.`)
    if (name !== 'Tag' && name !== 'Rule') seen.add(name)
  }
  return parent
}

function numberIn(parent: XmlElement | undefined, name: string, least: number, most: number): number | undefined {
  const text = textIn(parent, name)?.trim()
  if (text === undefined) return undefined
  if (!/^-?\d+$/.test(text)) throw new MalformedXmlError(`${name} is a whole number.`)
  if (Number(text) >= least && Number(text) <= most) return Number(text)
  throw new S3Error('InvalidArgument', `${name} has to be from ${least} to ${most}.`)
}

function periodIn(parent: XmlElement, name: string): number {
  const days = numberIn(parent, name, 1, MOST.days)
  if (days === undefined) throw new MalformedXmlError(`${parent.name} needs its ${name}.`)
  return days * DAY_MS
}

function dateIn(expiration: XmlElement | undefined): number | undefined {
  const text = textIn(expiration, 'Date')?.trim()
  if (text === undefined) return undefined
  // JavaScript would read a time that names no zone as local.
  const atMs = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text) : NaN
  if (atMs > 0 && atMs % DAY_MS === 0) return atMs
  throw new S3Error('InvalidArgument', "An Expiration's Date is a midnight in UTC, such as 2030-01-01T00:00:00Z.")
}

function elementOf(rule: LifecycleRule): Markup {
  const { expireAtMs, removeLoneMarkers } = rule
  /** A rule that a program has set may have any period. */
  const days = (ms: number | undefined): number | undefined => ms && Math.ceil(ms / DAY_MS)
  const some = (values: Record<string, Child>): Child => (fields(values).length === 0 ? undefined : fields(values))
  const date = expireAtMs && new Date(expireAtMs).toISOString()
  return tag(
    'Rule',
    fields({
      ID: rule.id,
      ...(rule.metadata?.form === 'Prefix' ? { Prefix: rule.prefix ?? '' } : { Filter: filterOf(rule) }),
      Status: rule.disabled === true ? 'Disabled' : 'Enabled',
      Expiration: some({ Days: days(rule.expireAfterMs), Date: date, ExpiredObjectDeleteMarker: removeLoneMarkers }),
      NoncurrentVersionExpiration: some({
        NoncurrentDays: days(rule.expireOldAfterMs),
        NewerNoncurrentVersions: rule.keepOldVersions,
      }),
      AbortIncompleteMultipartUpload: some({ DaysAfterInitiation: days(rule.abortUploadsAfterMs) }),
    }),
  )
}

function filterOf({ prefix, tags = {}, largerThanBytes, smallerThanBytes, metadata }: LifecycleRule): Child {
  const parts = [
    ...fields({ Prefix: prefix }),
    ...tagElements(Object.entries(tags)),
    ...fields({ ObjectSizeGreaterThan: largerThanBytes, ObjectSizeLessThan: smallerThanBytes }),
  ]
  return parts.length > 1 || metadata?.form === 'And' ? tag('And', parts) : parts
}
