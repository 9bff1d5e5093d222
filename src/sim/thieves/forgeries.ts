import { fromString } from 'uint8arrays/from-string'
import type { SpaceKeys } from '../../access/space-keys.ts'
import { DAY_MS, MINUTE_MS } from '../../limits.ts'
import { Author } from '../../records/author.ts'
import { openRecord, recordId, type OpenedRecord } from '../../records/kind.ts'
import { RecordState } from '../../records/pb/records.ts'
import { contextOf, type OpenedVersion } from '../../records/versions.ts'
import { toHex } from '../../ring/hash.ts'
import type { Timeline } from '../timeline.ts'

/** A date as an altered program gives it: the true one, or one from before its signer was shut out. */
export function someDateMs(timeline: Timeline): number {
  return timeline.wallMs() - timeline.pick([0, MINUTE_MS, timeline.now(), 30 * DAY_MS])!
}

/** The versions that thieves have signed since they were shut out for good. */
export class Forgeries {
  private readonly signatures = new Set<string>()

  constructor(private readonly timeline: Timeline) {}

  get count(): number {
    return this.signatures.size
  }

  /** Signs a value that nobody wrote, or a deletion, which replaces all that the record has. */
  async forge(keys: SpaceKeys, { space, name, versions }: OpenedRecord): Promise<OpenedVersion> {
    const { timeline } = this
    const author = new Author(keys, (length) => Uint8Array.from({ length }, () => timeline.between(0, 255)))
    const value = timeline.random() < 0.3 ? undefined : fromString('a forgery')
    const context = contextOf(versions)
    const clock = { now: () => timeline.now(), wallMs: () => someDateMs(timeline) }
    const draft = { value, context, ttlMs: Infinity }
    const { version } = await author.write(recordId(space, name), draft, clock, async (signed) => ({
      version: signed,
      context,
    }))
    this.signatures.add(toHex(version.signature))
    return version
  }

  in(state: Uint8Array): OpenedVersion[] {
    return openRecord(state).versions.filter(({ signature }) => this.signatures.has(toHex(signature)))
  }

  /** The state with its genuine versions, and with these forgeries in place of any that it had. */
  replace(state: Uint8Array, forgeries: OpenedVersion[] = []): Uint8Array {
    const record = openRecord(state)
    const genuine = record.versions.filter(({ signature }) => !this.signatures.has(toHex(signature)))
    return RecordState.encode({ ...record, versions: [...genuine, ...forgeries] })
  }
}
