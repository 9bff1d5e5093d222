// A record's past: its present versions together with the replaced ones that holders keep for the trash period.

import type { Replaced } from '../dhash/client/replaced.ts'
import { toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import type { Label } from '../storage/engine.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { Address, UnsignedVersion } from './author.ts'
import { ACTOR_BYTES, openRecord, recordLabel } from './kind.ts'
import { readRecord, type RecordStore } from './store.ts'
import { coverage, nameOfDot, newestFirst, survivors, type OpenedVersion } from './versions.ts'

const READS_AT_ONCE = 16

export interface PastVersion extends OpenedVersion {
  /** When holders dropped it, if enough of them agree that they have. */
  replacedAtMs?: number | undefined
}

export interface RecordPast extends Address {
  current: OpenedVersion[]
  /** The current versions too. The latest come first. */
  all: PastVersion[]
}

/** A record as it was at some time. With no versions, it did not exist. */
export interface Moment {
  versions: OpenedVersion[]
  /** Hosts have not kept the versions of that very time, and these are earlier ones. */
  approximate: boolean
}

/** To write as, so that holders keep what the write replaces, however often this node has written the record. */
export function newWriter({ author }: RecordStore): UnsignedVersion['as'] {
  return { actor: author.randomBytes(ACTOR_BYTES), counter: 1 }
}

export async function pastOf(
  store: RecordStore,
  id: Id,
  { what, signal }: { what: string; signal: AbortSignal | undefined },
): Promise<Omit<RecordPast, 'name'>> {
  const record = await readRecord(store.dhash, id, { what, prove: 'everything', signal })
  let kept: Replaced | undefined
  for await (const found of store.dhash.replaced(spaceLabel(store), id, signal)) kept = found
  const current = record?.versions ?? []
  const all = allVersions(current, kept)
  await store.prepareToOpen(all)
  return { id, current, all }
}

/** The past of every record of the space. The caller may write each record as it gets it. */
export async function* pastOfSpace(store: RecordStore, signal: AbortSignal | undefined): AsyncGenerator<RecordPast> {
  const given = new Set<Id>()
  yield* readAhead(store.dhash.replaced(spaceLabel(store), undefined, signal), {
    admits: (_kept, queued) => queued < READS_AT_ONCE,
    async load(kept): Promise<RecordPast> {
      const { id, states } = kept
      given.add(id)
      const record = await readRecord(store.dhash, id, { what: 'a record of the space', prove: 'everything', signal })
      const current = record?.versions ?? []
      const all = allVersions(current, kept)
      await store.prepareToOpen(all)
      return { id, name: openRecord(states[0]!.state).name, current, all }
    },
  })
  for await (const { id, name, versions } of store.everything(signal))
    if (!given.has(id)) yield { id, name, current: versions, all: newestFirst(versions) }
}

/** The record at that time, or `undefined` if it may have existed then, and hosts have nothing of it that is so old. */
export function momentOf({ all }: Pick<RecordPast, 'all'>, atMs: number): Moment | undefined {
  const wasGone = ({ replacedAtMs = Infinity }: PastVersion): boolean => replacedAtMs <= atMs
  // A writer can date a version as it likes. But it cannot have written it while holders still had one that it replaces.
  const stillThere = all.filter(({ replacedAtMs = -Infinity }) => replacedAtMs > atMs)
  const written = all.filter(({ dot, context }) => {
    const covers = coverage(context)
    return dot.atMs <= atMs && !stillThere.some((other) => covers(other.dot))
  })
  const named = all.flatMap(({ context }) => context)
  if (written.length === 0) {
    const hasFirst = all.some(({ context, archives }) => context.length + archives.length === 0)
    const known = new Set(all.map(({ dot }) => nameOfDot(dot)))
    const hasEarlier = named.some((dot) => dot.atMs <= atMs && !known.has(nameOfDot(dot)))
    return hasFirst && !hasEarlier ? { versions: [], approximate: false } : undefined
  }
  const latest: PastVersion[] = survivors(written)
  const standing = latest.filter((version) => !wasGone(version))
  if (standing.length > 0) return { versions: standing, approximate: false }
  // One that no write has replaced was dropped as invalid, and must not come back.
  const isReplaced = coverage(named)
  const versions = latest.filter(({ dot }) => isReplaced(dot))
  return { versions, approximate: versions.length > 0 }
}

/**
 * A host that was away drops a version late, and a dishonest one may say anything. A write reaches two holders, so a
 * date counts only if two hosts give one, and then the earliest does.
 */
function allVersions(current: OpenedVersion[], kept: Replaced | undefined): PastVersion[] {
  const found = new Map<string, { version: OpenedVersion; dates: Map<string, number> }>()
  for (const { state, atMs, host } of kept?.states ?? []) {
    for (const version of openRecord(state).versions) {
      const entry = found.get(toHex(version.claim)) ?? { version, dates: new Map<string, number>() }
      if (version.value !== undefined) entry.version = version
      entry.dates.set(host, Math.min(atMs, entry.dates.get(host) ?? Infinity))
      found.set(toHex(version.claim), entry)
    }
  }
  for (const { claim } of current) found.delete(toHex(claim))
  const replaced = [...found.values()].map(({ version, dates }): PastVersion => {
    const agreed = dates.size >= Math.min(2, kept!.hosts)
    return { ...version, replacedAtMs: agreed ? Math.min(...dates.values()) : undefined }
  })
  return [...newestFirst(current), ...newestFirst(replaced)]
}

function spaceLabel({ author }: RecordStore): Label {
  return recordLabel(author.keys.publicKey, new Uint8Array(0))
}
