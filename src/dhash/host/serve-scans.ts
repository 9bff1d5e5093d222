import { InvalidInputError } from '../../errors.ts'
import { MiB, PAGE_ENTRIES } from '../../limits.ts'
import { fromHex, toHex } from '../../ring/hash.ts'
import { LAST_ID } from '../../ring/id.ts'
import type { Label, Labelled } from '../../storage/engine.ts'
import type { Custody } from '../custody/custody.ts'
import { SCAN } from '../methods.ts'
import type { Scanned, ScanReply } from '../pb/dhash.ts'
import type { HostParts } from './parts.ts'

/** A page ends with the entry that takes it past this. */
const PAGE_BYTES = MiB / 2
/** Entries that a host reads at a time, as each may be large. */
const READS_AT_ONCE = 16

/** A place in the index that comes after every entry with this label. */
export function past(label: Label): Labelled {
  return { label, key: `${LAST_ID}ff` }
}

/** Answers with a page of this host's entries, in label order. */
export function serveScans(
  { ring, placement, ownStatus, peers, kinds, holdings, policy }: HostParts,
  custody: Custody,
): void {
  peers.handle(SCAN, async (request, caller) => {
    const prefix = toHex(request.prefix)
    policy.checkList(caller, prefix)
    if (request.prefix.length < (kinds.of(LAST_ID + prefix.slice(0, 2)).leastPrefixBytes ?? Infinity)) {
      throw new InvalidInputError('That prefix is too short to list by.')
    }
    const limit = Math.min(Math.max(request.limit, 1), PAGE_ENTRIES)
    const { damaged } = ownStatus
    await custody.load()
    const mustHear = custody.mustHearInAnyArc()
    const places = await holdings.engine.find(prefix, request.after && past(toHex(request.after)), limit)
    const entries: Scanned[] = []
    const reply = (more: boolean): ScanReply => {
      const replicas = Uint8Array.from(placement.statedBy(ring.self!))
      return { entries, more, damaged: damaged || ownStatus.damaged, mustHear, replicas }
    }
    let bytes = 0
    for (let start = 0; start < places.length; start += READS_AT_ONCE) {
      const batch = places.slice(start, start + READS_AT_ONCE)
      for (const [index, head] of (await Promise.all(batch.map(({ key }) => holdings.head(key)))).entries()) {
        if (bytes >= PAGE_BYTES) return reply(true)
        if (head !== undefined) entries.push({ key: fromHex(batch[index]!.key), state: head.state })
        bytes += (head?.state.length ?? 0) + 64
      }
    }
    return reply(places.length === limit)
  })
}
