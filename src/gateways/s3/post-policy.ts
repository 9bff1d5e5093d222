// The signed document that says what a form may upload.

import { inspect } from 'node:util'
import { S3Error } from './errors.ts'

export interface SizeRange {
  leastBytes: number
  mostBytes: number
}

interface Match {
  operator: 'eq' | 'starts-with'
  /** In lower case. */
  field: string
  value: string
}

/** The fields that need no condition. */
const EXEMPT = /^(policy|x-amz-signature|signature|awsaccesskeyid|x-ignore-.*)$/s
/** A string that never ends matches too, or the search would start again at each of its escaped quotes. */
const STRING_OR_LAST_COMMA = /"(?:[^"\\]|\\.)*"?|,(?=\s*[\]}])/gs
const EXTRA_ESCAPES: Record<string, string> = { '\\$': '$', '\\v': '\\u000b' }

/** Checks a form's fields, with `bucket` among them, against its policy. Gives the sizes that the file may have. */
export function checkPolicy(base64: string, fields: Map<string, string>, nowMs: number): SizeRange {
  const { expiration, conditions } = Object(parsed(base64)) as Record<string, unknown>
  const isTime = typeof expiration === 'string' && /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/.test(expiration)
  const endMs = isTime ? Date.parse(expiration) : NaN
  if (Number.isNaN(endMs)) throw invalid('it needs an "expiration" such as "2031-12-01T12:00:00Z"')
  if (!Array.isArray(conditions)) throw invalid('it needs a list of "conditions"')
  const all = conditions.flatMap(conditionsIn)
  if (endMs < nowMs) throw denied('Policy expired.')

  const matches = all.filter((condition) => 'field' in condition)
  const failed = matches.find((match) => !holds(match, fields.get(match.field) ?? ''))
  if (failed !== undefined)
    throw denied(`Policy Condition failed: ${JSON.stringify([failed.operator, `$${failed.field}`, failed.value])}`)
  const covered = new Set(matches.map(({ field }) => field))
  const extra = [...fields.keys()].filter((name) => !covered.has(name) && !EXEMPT.test(name))
  if (extra.length > 0) throw denied(`Extra input fields: ${extra.join(', ')}`)

  const ranges = all.filter((condition) => 'mostBytes' in condition)
  return {
    leastBytes: Math.max(0, ...ranges.map(({ leastBytes }) => leastBytes)),
    mostBytes: Math.min(...ranges.map(({ mostBytes }) => mostBytes)),
  }
}

/** A policy is JSON with two more escapes. The examples in AWS's manual also end their lists with a comma. */
function parsed(base64: string): unknown {
  const json = Buffer.from(base64, 'base64')
    .toString()
    .replace(STRING_OR_LAST_COMMA, (found) =>
      found === ',' ? '' : found.replace(/\\./gs, (escape) => EXTRA_ESCAPES[escape] ?? escape),
    )
  try {
    return JSON.parse(json)
  } catch {
    throw invalid('it is not JSON in base64')
  }
}

function conditionsIn(given: unknown): (Match | SizeRange)[] {
  if (typeof given === 'object' && given !== null && !Array.isArray(given) && Object.keys(given).length > 0)
    return Object.entries(given).flatMap(([field, value]: [string, unknown]) =>
      conditionsIn(['eq', `$${field}`, value]),
    )
  const [name, first, second] = Array.isArray(given) && given.length === 3 ? (given as unknown[]) : []
  const operator = textOf(name)?.toLowerCase()
  const [subject = '', value] = [textOf(first), textOf(second)]
  if (operator === 'content-length-range' && /^\d+$/.test(subject) && /^\d+$/.test(value ?? ''))
    return [{ leastBytes: Number(subject), mostBytes: Number(value) }]
  if ((operator === 'eq' || operator === 'starts-with') && subject.startsWith('$') && value !== undefined)
    return [{ operator, field: subject.slice(1).toLowerCase(), value }]
  throw invalid(
    `the condition ${inspect(given, { breakLength: Infinity })} is none of {"FIELD": VALUE}, ["eq", "$FIELD", VALUE], ` +
      '["starts-with", "$FIELD", PREFIX] and ["content-length-range", LEAST, MOST]',
  )
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined
}

/** A browser takes "image/png, text/html" for a page, so each type in a list has to begin with the prefix. */
function holds({ operator, field, value }: Match, given: string): boolean {
  if (operator === 'eq') return given === value
  const items = field === 'content-type' ? given.split(',').map((type) => type.trim()) : [given]
  return items.every((item) => item.startsWith(value))
}

function invalid(fault: string): S3Error {
  return new S3Error('InvalidPolicyDocument', `Invalid Policy: ${fault}.`)
}

function denied(fault: string): S3Error {
  return new S3Error('AccessDenied', `Invalid according to Policy: ${fault}`)
}
