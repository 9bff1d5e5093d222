// A bucket's CORS rules: the calls that set them, and what they allow. They are kept as S3's XML, in a setting of the volume.

import type { Volume } from '../../index.ts'
import { isHeaderName } from '../../web/media-type.ts'
import { MAX_S3_XML_BYTES, S3_CORS } from '../limits.ts'
import { fields, tag, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, readXml, type XmlElement } from '../xml.ts'
import type { S3Call } from './call.ts'
import { S3Error } from './errors.ts'
import { xmlOf } from './payload.ts'

const SETTING = 's3/cors'
const ROOT = 'CORSConfiguration'
const PARTS = ['ID', 'AllowedOrigin', 'AllowedMethod', 'AllowedHeader', 'ExposeHeader', 'MaxAgeSeconds'] as const
export const CORS_METHODS = ['GET', 'PUT', 'HEAD', 'POST', 'DELETE']

/** The texts of a rule's elements, by their name. */
export type CorsRule = Record<(typeof PARTS)[number], string[]>

export async function putBucketCors(call: S3Call): Promise<void> {
  const { objects } = await call.writableVolume()
  const rules = rulesIn(await xmlOf(call, ROOT, { maxBytes: S3_CORS.bytes }))
  await objects.setSetting(SETTING, tag(ROOT, rules.map(markupOf)).source, { signal: call.signal })
  call.exchange.reply(200)
}

export async function getBucketCors(call: S3Call): Promise<void> {
  const rules = await corsRulesOf(await call.volume(), call.signal)
  if (rules.length === 0)
    throw new S3Error('NoSuchCORSConfiguration', 'The bucket has no CORS rules.', undefined, {
      BucketName: call.bucket,
    })
  call.answer(ROOT, rules.map(markupOf))
}

export async function deleteBucketCors(call: S3Call): Promise<void> {
  await (await call.writableVolume()).objects.setSetting(SETTING, undefined, { signal: call.signal })
  call.exchange.reply(204)
}

/** Any writer of the volume can store any text there, so it is checked again. */
export async function corsRulesOf({ objects }: Volume, signal: AbortSignal): Promise<CorsRule[]> {
  const text = await objects.getSetting(SETTING, { signal })
  return text === undefined ? [] : rulesIn(await readXml([Buffer.from(text)], MAX_S3_XML_BYTES))
}

/** The first rule that allows all of a request. */
export function ruleFor(rules: CorsRule[], origin: string, method: string, headers: string[]): CorsRule | undefined {
  return rules.find(
    ({ AllowedOrigin, AllowedMethod, AllowedHeader }) =>
      AllowedMethod.includes(method) &&
      // An origin that was copied from an address bar ends in a slash, which a browser never sends.
      AllowedOrigin.some((pattern) => matches(pattern.replace(/\/$/, ''), origin)) &&
      headers.every((name) => AllowedHeader.some((pattern) => matches(pattern, name))),
  )
}

function matches(pattern: string, given: string): boolean {
  const [start = '', end] = pattern.toLowerCase().split('*')
  const text = given.toLowerCase()
  return end === undefined ? text === start : text.startsWith(start) && text.slice(start.length).endsWith(end)
}

function rulesIn(root: XmlElement | undefined): CorsRule[] {
  const rules = elementsIn(root)
  if (rules.length === 0 || rules.length > S3_CORS.rules || rules.some(({ name }) => name !== 'CORSRule'))
    throw new MalformedXmlError(`it needs 1 to ${S3_CORS.rules} CORSRule elements, and no other.`)
  return rules.map(ruleIn)
}

function ruleIn(element: XmlElement): CorsRule {
  const unknown = elementsIn(element).find(({ name }) => !PARTS.some((part) => part === name))
  if (unknown !== undefined) throw new MalformedXmlError(`a CORSRule has no ${unknown.name}, only ${PARTS.join(', ')}.`)
  const textOf = ({ children }: XmlElement): string =>
    children
      .filter((child) => typeof child === 'string')
      .join('')
      .trim()
  const rule = Object.fromEntries(PARTS.map((name) => [name, elementsIn(element, name).map(textOf)])) as CorsRule
  rule.AllowedMethod = rule.AllowedMethod.map((method) => method.toUpperCase())

  if (rule.AllowedOrigin.length === 0 || rule.AllowedMethod.length === 0)
    throw new MalformedXmlError('each CORSRule needs an AllowedOrigin and an AllowedMethod.')
  if (rule.MaxAgeSeconds.length > 1 || !/^\d{1,10}$/.test(rule.MaxAgeSeconds[0] ?? '0'))
    throw new MalformedXmlError('a CORSRule may have one MaxAgeSeconds, which is a whole number.')
  if (rule.ID.length > 1 || (rule.ID[0] ?? '').length > S3_CORS.idChars)
    throw new MalformedXmlError(`a CORSRule may have one ID, of up to ${S3_CORS.idChars} characters.`)

  function demand(part: keyof CorsRule, fits: (text: string) => boolean, need: string): void {
    const unfit = rule[part].find((text) => !fits(text))
    if (unfit !== undefined) throw new S3Error('InvalidRequest', `The ${part} ${JSON.stringify(unfit)} ${need}.`)
  }
  demand('AllowedMethod', (method) => CORS_METHODS.includes(method), `is none of ${CORS_METHODS.join(', ')}`)
  for (const part of ['AllowedOrigin', 'AllowedHeader'] as const)
    demand(part, (pattern) => pattern.split('*').length <= 2, 'has more than one wildcard')
  demand('ExposeHeader', (name) => isHeaderName(name) && !name.includes('*'), "has to be one header's whole name")
  return rule
}

function markupOf(rule: CorsRule): Markup {
  return tag(
    'CORSRule',
    PARTS.map((name) => rule[name].map((text) => fields({ [name]: text }))),
  )
}
