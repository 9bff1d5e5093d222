// A context names every writer that its record has ever had, or it could not tell a version that was replaced long ago
// from one that it has never seen. To keep contexts short, the oldest writers move out to archives: records that never
// change, and that are read only when an old version turns up.
import QuickLRU from 'quick-lru'
import { concat } from 'uint8arrays/concat'
import { equals } from 'uint8arrays/equals'
import { decoding } from '../access/signatures.ts'
import type { DHash } from '../dhash/dhash.ts'
import { MAX_CONTEXT_ACTORS } from '../limits.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { Address } from './author.ts'
import { AREAS, openRecord, recordId, recordKey } from './kind.ts'
import { Archive } from './pb/records.ts'
import { coverage, distinctArchives, type ArchiveLink, type Context, type Dot, type OpenedVersion } from './versions.ts'

/** A full context keeps half of its writers, so that it needs no new archive for a while. */
const ACTORS_LEFT = MAX_CONTEXT_ACTORS / 2
/** Some 25 KB. Only a write that replaces very many concurrent versions fills one. */
const MAX_ARCHIVE_ACTORS = 1024
/** So many links of one height become one of the next. A million writers then leave at most 35 links in a context. */
const LINKS_IN_ARCHIVE = 8
/** For all the records and tables of a node. */
const CACHED_ARCHIVES = 256

interface OpenedArchive {
  covers(dot: Dot): boolean
  archives: ArchiveLink[]
}

const caches = new WeakMap<DHash, QuickLRU<string, Promise<OpenedArchive | undefined>>>()

export function archiveAddress(space: Uint8Array, hash: Uint8Array): Address {
  const name = concat([Uint8Array.of(AREAS.archive), hash])
  return { id: recordId(space, name), name }
}

/** A context that covers the same writes, and is short. `save` has to store each archive that it needs. */
export async function shorten(context: Context, save: (archive: Uint8Array) => Promise<unknown>): Promise<Context> {
  const { dots, direct } = context
  if (dots.length <= direct + MAX_CONTEXT_ACTORS) return context

  async function archive(content: Archive): Promise<ArchiveLink> {
    const bytes = Archive.encode(content)
    await save(bytes)
    const dates = [...content.dots.map(({ atMs }) => atMs), ...content.archives.map(({ newestAtMs }) => newestAtMs)]
    return { hash: sha256(bytes), newestAtMs: Math.max(...dates), height: (content.archives[0]?.height ?? -1) + 1 }
  }

  let links = [...context.archives]
  for (let from = direct + ACTORS_LEFT; from < dots.length; from += MAX_ARCHIVE_ACTORS)
    links.push(await archive({ dots: dots.slice(from, from + MAX_ARCHIVE_ACTORS), archives: [] }))
  for (let height = 0; links.some((link) => link.height >= height); height++) {
    const alike = distinctArchives(links.filter((link) => link.height === height))
    if (alike.length < LINKS_IN_ARCHIVE) continue
    links = [...links.filter((link) => link.height !== height), await archive({ dots: [], archives: alike })]
  }
  return { dots: dots.slice(0, direct + ACTORS_LEFT), archives: distinctArchives(links), direct }
}

/** Says exactly whether a context covers a write. It fails as unavailable if an archive that it needs is out of reach. */
export function exactCoverage(
  dhash: DHash,
  space: Uint8Array,
  { dots, archives }: Pick<Context, 'dots' | 'archives'>,
): (dot: Dot) => Promise<boolean> {
  const inLine = coverage(dots)

  async function under(links: ArchiveLink[], dot: Dot, height: number): Promise<boolean> {
    // An actor's last write is no older than its others, and is most often in the first archive that is new enough.
    const likely = links.filter((link) => link.newestAtMs >= dot.atMs && link.height < height)
    for (const link of likely.sort((a, b) => a.newestAtMs - b.newestAtMs)) {
      const archive = await load(dhash, space, link)
      if (archive !== undefined && (archive.covers(dot) || (await under(archive.archives, dot, link.height))))
        return true
    }
    return false
  }

  return async (dot) => inLine(dot) || under(archives, dot, Infinity)
}

/**
 * Leaves out the versions that another version's archives cover. Holders read no archives, so they keep such replaced
 * versions, and the reader has to drop them.
 */
export async function withoutOutlived(
  dhash: DHash,
  space: Uint8Array,
  versions: OpenedVersion[],
): Promise<OpenedVersion[]> {
  if (versions.length < 2 || versions.every(({ archives }) => archives.length === 0)) return versions
  const archives = distinctArchives(versions.flatMap((version) => version.archives))
  const covered = exactCoverage(dhash, space, { dots: [], archives })
  const [left, outlived] = [[] as OpenedVersion[], [] as Dot[]]
  for (const version of versions) {
    if (await covered(version.dot)) outlived.push(version.dot)
    else left.push(version)
  }
  // Honest writes cannot all replace each other. If forged ones do, they all stay.
  if (outlived.length === 0 || left.length === 0) return versions
  return left.map((version) => (version.archives.length === 0 ? version : { ...version, outlived }))
}

/** An archive that the ring has lost covers nothing. That can bring back an old version, but never lose one. */
function load(dhash: DHash, space: Uint8Array, { hash }: ArchiveLink): Promise<OpenedArchive | undefined> {
  const cache = caches.get(dhash) ?? new QuickLRU({ maxSize: CACHED_ARCHIVES })
  caches.set(dhash, cache)
  const { id } = archiveAddress(space, hash)
  const cached = cache.get(id)
  if (cached !== undefined) return cached

  const what = `the list ${toHex(hash).slice(0, 12)} of earlier writers`
  const loading = dhash.getState(recordKey(id), { what }).then(({ state }) => {
    const versions = state === undefined ? [] : openRecord(state).versions
    const bytes = versions.find(({ valueHash }) => equals(valueHash, hash))?.value
    if (bytes === undefined) return undefined
    const { dots, archives } = decoding('A list of earlier writers', () => Archive.decode(bytes))
    return { covers: coverage(dots), archives }
  })
  cache.set(id, loading)
  loading.then(
    (archive) => archive ?? cache.delete(id),
    () => cache.delete(id),
  )
  return loading
}
