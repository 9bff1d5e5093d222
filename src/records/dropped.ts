// Which of a record's versions a change has dropped, and who dropped them. Holders keep those for the trash period.

import type { Dropped } from '../dhash/entry.ts'
import { toHex } from '../ring/hash.ts'
import { WRONG_CLOCK_MS } from '../time/limits.ts'
import { RecordState } from './pb/records.ts'
import { isDeletion, nameOfDot, type Dot, type OpenedVersion } from './versions.ts'

export function droppedVersions(
  record: Omit<RecordState, 'versions'> & { versions: OpenedVersion[] },
  after: OpenedVersion[],
  wallMs: number,
): Dropped | undefined {
  const before = record.versions
  const versions = without(before, after)
  if (versions.length === 0) return undefined
  const added = without(after, before)
  const wrote = (actors: Set<string>, { dot }: OpenedVersion): boolean => actors.has(toHex(dot.actor))
  const known = actorsOf(before.flatMap(({ dot, context }) => [dot, ...context]))
  // A backdated write would pass for an old one, unless what it replaced is kept with the holder's own date.
  const plain = added.filter((version) => !isDeletion(version) && version.dot.atMs > wallMs - WRONG_CLOCK_MS)
  const writers = actorsOf(plain.map(({ dot }) => dot))
  const own = plain.length === added.length && versions.every((each) => isDeletion(each) || wrote(writers, each))
  const newcomer = added.length === 0 || added.some((version) => !wrote(known, version))
  const first = before.every(({ context }) => context.length === 0)
  return {
    state: RecordState.encode({ ...record, versions }),
    first,
    by: newcomer ? 'newcomer' : own ? 'self' : 'other',
  }
}

function without(versions: OpenedVersion[], others: OpenedVersion[]): OpenedVersion[] {
  const names = new Set(others.map(({ dot }) => nameOfDot(dot)))
  return versions.filter(({ dot }) => !names.has(nameOfDot(dot)))
}

function actorsOf(dots: Dot[]): Set<string> {
  return new Set(dots.map(({ actor }) => toHex(actor)))
}
