// Which of a record's versions a change has dropped, and who dropped them. Holders keep those for the trash period.

import { equals } from 'uint8arrays/equals'
import { isUsersOwn, type Chain } from '../access/chain.ts'
import type { Dropped } from '../dhash/entry.ts'
import { toHex } from '../ring/hash.ts'
import { WRONG_CLOCK_MS } from '../time/limits.ts'
import { chainOf } from './authority.ts'
import { RecordState } from './pb/records.ts'
import { isDeletion, nameOfDot, newestFirst, type Dot, type OpenedVersion } from './versions.ts'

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
  // Anyone can write as any actor, so the chains have to be the same too.
  const foreign = versions.filter((each) => added.length === 0 || !added.every((other) => sameSigner(each, other)))
  const own =
    foreign.length === 0 &&
    plain.length === added.length &&
    versions.every((each) => isDeletion(each) || wrote(writers, each))
  const owners = foreign.filter(isOwners)
  const chief = newestFirst(owners.length > 0 ? owners : foreign.length > 0 ? foreign : versions)[0]!
  const newcomer = added.length === 0 || added.some((version) => !wrote(known, version))
  const first = before.every(({ context }) => context.length === 0)
  return {
    first,
    by: newcomer ? 'newcomer' : own ? 'self' : 'other',
    writtenAtMs: chief.dot.atMs,
    details() {
      const author = soleAuthorOf({ ...record, versions })
      return {
        state: RecordState.encode({ ...record, versions }),
        author,
        byAuthor: author !== undefined && author === soleAuthorOf({ ...record, versions: added }),
        displaced: foreign.length === 0 ? undefined : { signer: signerOf(chief), owner: owners.length > 0 },
      }
    },
  }
}

/** Names a user. All that the first release wrote in a space counts as one user's. */
export function authorIn(space: Uint8Array, chain: Chain | undefined): string {
  return chain?.author.user ?? `space ${toHex(space)}`
}

export function soleAuthorOf({
  space,
  versions,
}: {
  space: Uint8Array
  versions: OpenedVersion[]
}): string | undefined {
  const [author, ...others] = new Set(versions.map((version) => authorIn(space, chainOf(version))))
  return others.length === 0 ? author : undefined
}

function sameSigner({ signer: a }: OpenedVersion, { signer: b }: OpenedVersion): boolean {
  return a && b ? equals(a, b) : a === b
}

function isOwners(version: OpenedVersion): boolean {
  const chain = chainOf(version)
  return chain !== undefined && isUsersOwn(chain)
}

/** A token's holder can make up any number of devices, so they all go by the grant. */
function signerOf(version: OpenedVersion): string {
  const chain = chainOf(version)
  return chain === undefined ? '' : (chain.grant?.key ?? (chain.byToken ? '' : chain.author.device))
}

function without(versions: OpenedVersion[], others: OpenedVersion[]): OpenedVersion[] {
  const names = new Set(others.map(({ dot }) => nameOfDot(dot)))
  return versions.filter(({ dot }) => !names.has(nameOfDot(dot)))
}

function actorsOf(dots: Dot[]): Set<string> {
  return new Set(dots.map(({ actor }) => toHex(actor)))
}
