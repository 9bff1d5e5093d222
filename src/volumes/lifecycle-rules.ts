// A volume's lifecycle rules: how they are checked and stored, and what they say of one version.

import { fromString } from 'uint8arrays/from-string'
import { decoding } from '../access/signatures.ts'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { DAY_MS } from '../limits.ts'
import { checkOptions, type OptionTable } from '../options.ts'
import { textOf } from '../records/author.ts'
import type { Cell } from '../tables/chunks.ts'
import { dateOf } from '../tables/draft.ts'
import type { Tree } from '../tables/tree.ts'
import { keyOf, type Item } from './item.ts'
import { MAX_LIFECYCLE_RULES, MAX_PATH_BYTES } from './limits.ts'
import { checkedMetadata } from './metadata.ts'
import { checkedTags, noteOf } from './notes.ts'
import type { Expiry, LifecycleRule, Tags } from './objects-api.ts'
import { hasReserved, reservedKey } from './reserved.ts'

export const LIFECYCLE_KEY = reservedKey('policy', 'lifecycle')

export interface Lifecycle {
  rules: LifecycleRule[]
  /** The row's cell, which tells when the rules were set, and whether they have been set again. */
  cell: Cell
}

const FIELDS: OptionTable<LifecycleRule> = {
  id: 'other',
  disabled: 'boolean',
  prefix: 'other',
  tags: 'other',
  largerThanBytes: 'other',
  smallerThanBytes: 'other',
  expireAfterMs: 'other',
  expireAtMs: 'other',
  expireOldAfterMs: 'other',
  keepOldVersions: 'other',
  removeLoneMarkers: 'boolean',
  abortUploadsAfterMs: 'other',
  metadata: 'other',
}
const TIMES = ['expireAfterMs', 'expireAtMs', 'expireOldAfterMs', 'abortUploadsAfterMs'] as const
const COUNTS = ['largerThanBytes', 'smallerThanBytes', 'keepOldVersions'] as const

/** Each read of an object over S3 asks when it expires, and a cell stays the same for as long as its chunk is cached. */
const parsed = new WeakMap<Cell, LifecycleRule[]>()

export function checkRules(rules: LifecycleRule[]): void {
  if (!Array.isArray(rules)) throw new InvalidInputError('Give the lifecycle rules as an array.')
  if (rules.length > MAX_LIFECYCLE_RULES)
    throw new TooLargeError(`A volume may have ${MAX_LIFECYCLE_RULES} lifecycle rules.`)
  const ids = new Set<string>()
  for (const rule of rules) {
    checkOptions<LifecycleRule>('a lifecycle rule', rule, FIELDS)
    if (typeof rule?.id !== 'string' || rule.id === '' || ids.has(rule.id))
      throw new InvalidInputError('Each lifecycle rule needs an id, and no two may have the same.')
    ids.add(rule.id)
    const fault = faultIn(rule)
    if (fault !== undefined) throw new InvalidInputError(`The lifecycle rule ${JSON.stringify(rule.id)} ${fault}.`)
  }
}

function faultIn(rule: LifecycleRule): string | undefined {
  const { prefix = '', tags = {}, largerThanBytes = -1, smallerThanBytes = Infinity } = rule
  checkedMetadata(rule.metadata)
  if (typeof prefix !== 'string' || !prefix.isWellFormed()) return 'needs Unicode text as its prefix'
  if (fromString(prefix).length > MAX_PATH_BYTES) return `has a prefix of over ${MAX_PATH_BYTES} bytes, as no key has`
  for (const name of [...TIMES, ...COUNTS]) {
    const [value, least] = [rule[name], name.endsWith('Ms') ? 1 : 0]
    if (value !== undefined && !(Number.isSafeInteger(value) && value >= least))
      return `needs a whole number, ${least} or more, as its ${name}`
  }
  if (TIMES.every((name) => rule[name] === undefined) && rule.removeLoneMarkers === undefined)
    return 'does not say what to expire'
  if (rule.keepOldVersions !== undefined && rule.expireOldAfterMs === undefined)
    return 'keeps some old versions, and does not say when the rest expire'
  if (largerThanBytes >= smallerThanBytes) return 'has a least size that is not below its greatest'
  const picks = Object.keys(checkedTags(tags)).length > 0 || largerThanBytes >= 0 || smallerThanBytes < Infinity
  if (picks && (rule.abortUploadsAfterMs !== undefined || rule.removeLoneMarkers === true))
    return 'cannot pick uploads or delete markers by tags or size'
  return undefined
}

export async function lifecycleIn(tree: Tree): Promise<Lifecycle | undefined> {
  const cell = hasReserved(tree) ? (await tree.get(LIFECYCLE_KEY))?.cells[0] : undefined
  if (cell === undefined) return undefined
  if (!parsed.has(cell)) {
    const text = textOf(await tree.chunks.valueOf(cell, LIFECYCLE_KEY))
    const rules = decoding('The lifecycle rules', () => JSON.parse(text) as LifecycleRule[])
    // A later release may add a filter. To act on its rule without that filter would delete too much.
    checkRules(rules)
    parsed.set(cell, rules)
  }
  return { rules: parsed.get(cell)!, cell }
}

/** The rules in force that pick this version. Its tags are asked for only if a rule needs them. */
export async function rulesFor(
  rules: LifecycleRule[],
  item: Item,
  tagsOf: () => Promise<Tags | undefined>,
): Promise<LifecycleRule[]> {
  const key = keyOf(item)
  const size = item.deleted ? NaN : (item.target?.length ?? item.size)
  const fitting = rules.filter(
    ({ disabled, prefix = '', largerThanBytes: least, smallerThanBytes: most }) =>
      disabled !== true &&
      key.startsWith(prefix) &&
      (least === undefined || size > least) &&
      (most === undefined || size < most),
  )
  if (fitting.every(({ tags }) => tags === undefined)) return fitting
  const own = (await tagsOf()) ?? {}
  return fitting.filter(({ tags = {} }) => Object.entries(tags).every(([name, value]) => own[name] === value))
}

/** As in S3, a period of whole days runs on to the next midnight, UTC. */
export function endOf(startMs: number, periodMs: number): number {
  return periodMs % DAY_MS === 0 ? Math.ceil((startMs + periodMs) / DAY_MS) * DAY_MS : startMs + periodMs
}

/** When a current version is due to expire. `known` are its tags, if the rows may no longer have them. */
export async function expiryOf(tree: Tree, item: Item, known?: Tags): Promise<Expiry | undefined> {
  const lifecycle = await lifecycleIn(tree)
  if (lifecycle === undefined || item.keptAt !== undefined || (item.type === 'folder' && !item.keyed)) return undefined
  let first: Expiry | undefined
  for (const rule of await rulesFor(lifecycle.rules, item, async () => known ?? noteOf(tree, item, 'tags'))) {
    const { expireAfterMs, expireAtMs = Infinity } = rule
    const atMs = Math.min(expireAtMs, expireAfterMs === undefined ? Infinity : endOf(dateOf(item.dot!), expireAfterMs))
    if (atMs < (first?.atMs ?? Infinity)) first = { atMs, ruleId: rule.id }
  }
  return first
}
