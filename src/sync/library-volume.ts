import { concat } from 'uint8arrays/concat'
import { codeOf, InvalidInputError, messageOf } from '../errors.ts'
import type { Receipt, Volume, VolumeChange } from '../index.ts'
import type { FailureKind, CheckpointReached, Source, SyncVolume, WriteHeader } from './api.ts'
import { MAX_WHOLE_FILE_BYTES } from './limits.ts'

interface Options {
  signal: AbortSignal
  /** A file whose hosts do not answer fails alone. Otherwise it ends the read, as an outage would fail each file, slowly. */
  skipUnavailable?: boolean
}

/** An open volume as push and pull use it. The control API serves these same calls. */
export function libraryVolume(volume: Volume, { signal, skipUnavailable = false }: Options): SyncVolume {
  function kindOf(error: unknown): FailureKind {
    const name = error instanceof Error ? error.name : undefined
    if (name === 'NotFoundError') return 'lost'
    if (name === 'InvalidInputError') return 'other'
    if (name === 'UnavailableError' && skipUnavailable) return 'unavailable'
    throw error
  }

  async function reached(): Promise<CheckpointReached> {
    return { type: 'checkpoint', checkpoint: (await volume.checkpoint({ signal })).checkpoint }
  }

  return {
    info: volume,

    async list({ since, expected, choose }, onEntry) {
      const includesEach = (): Promise<boolean[]> =>
        Promise.all(expected.map((each) => volume.includes(each, { signal })))
      const changes = choose && (await volume.changedSince(since, { signal }))
      const { checkpoint, stale } = changes ?? (await volume.checkpoint({ signal }))
      const only = choose?.(changes?.paths)
      const before = await includesEach()
      let damage: string | undefined
      try {
        for await (const entry of volume.walk('', { since, only, signal })) await onEntry(entry)
      } catch (error) {
        if (codeOf(error) !== 'ELOST') throw error
        damage = messageOf(error)
      }
      // During the walk the volume may gain a checkpoint, as hosts return, or lose one, as someone gives up lost rows.
      // The listing is sure to include a checkpoint only if the volume did both before and after.
      const after = await includesEach()
      return { checkpoint, stale, damage, included: before.map((included, index) => included && after[index]!) }
    },

    async read(paths, onItem) {
      let begun = false
      for await (const reading of volume.readMany(paths, { signal })) {
        // All the readings are of one state, which is fixed by the time that the first one comes.
        if (!begun) await onItem(await reached())
        begun = true
        const end = { type: 'end', path: reading.path } as const
        if (reading.entry === undefined) {
          await onItem({ ...end, failure: 'it has just been removed from the volume.' })
          continue
        }
        await onItem(reading.entry)
        let failed: { failure: string; kind: FailureKind } | undefined
        try {
          for await (const piece of reading.delta ?? reading.content) await onItem(piece)
        } catch (error) {
          failed = { kind: kindOf(error), failure: messageOf(error) }
        }
        await onItem({ ...end, ...failed })
      }
    },

    async write(parts, onItem) {
      let worst: Receipt | null = null
      let unreported = true
      const onReceipt = ({ copies, degraded, leaseEndsAtMs }: Receipt): void => {
        unreported = true
        worst = {
          leaseEndsAtMs,
          ...worst,
          copies: Math.min(copies, worst?.copies ?? copies),
          degraded: degraded || worst?.degraded === true,
        }
      }
      for await (const outcome of volume.writeMany(changesIn(parts), { signal, onReceipt })) {
        if (unreported) await onItem(await reached())
        unreported = false
        const { path, status } = outcome
        await onItem(status === 'refused' ? { path, status, reason: outcome.error.message } : outcome)
      }
      return worst
    },

    check: () => volume.check({ signal }),
    async acceptLoss() {
      await volume.acceptLoss({ signal })
    },
  }
}

/** A source that is cut off throws, so it is never taken for a shorter file. */
async function* changesIn(source: Source<WriteHeader | Uint8Array>): AsyncGenerator<VolumeChange> {
  const parts = Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]()
  let next: WriteHeader | Uint8Array | undefined
  const advance = async (): Promise<void> => void (next = (await parts.next()).value as typeof next)
  const bytes = (): Uint8Array | undefined => (next instanceof Uint8Array ? next : undefined)
  const header = (): WriteHeader | undefined => (next instanceof Uint8Array ? undefined : next)

  async function* content(start: Uint8Array[]): AsyncGenerator<Uint8Array> {
    yield* start
    for (; bytes() !== undefined; await advance()) yield bytes()!
    const after = header()
    if (after?.type === 'discard') throw new InvalidInputError(after.reason)
  }

  try {
    for (await advance(); next !== undefined;) {
      const change = header()
      if (change === undefined || change.type === 'discard')
        throw new InvalidInputError('The changes must be entries, each file followed by its content.')
      await advance()
      if (change.type !== 'file') {
        yield change
        continue
      }
      const start: Uint8Array[] = []
      for (let size = 0; size <= MAX_WHOLE_FILE_BYTES && bytes() !== undefined; await advance()) {
        start.push(bytes()!)
        size += bytes()!.length
      }
      const goesOn = (): boolean => bytes() !== undefined || header()?.type === 'discard'
      yield { ...change, content: goesOn() ? content(start) : start.length === 1 ? start[0]! : concat(start) }
      // Content that was refused is still in the source.
      while (goesOn()) await advance()
    }
  } finally {
    // This closes a file that was being read. The body of a call is left for its server to end.
    if (Symbol.iterator in source) await parts.return?.()
  }
}
