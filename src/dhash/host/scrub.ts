import { MINUTE_MS, PAGE_ENTRIES, SCRUB_MS } from '../../limits.ts'
import { fromHex, toHex } from '../../ring/hash.ts'
import { WHOLE_RING } from '../../ring/id.ts'
import { Routine } from '../../time/routine.ts'
import type { HostParts } from './parts.ts'

export const SCRUB_STEP_MS = 5 * MINUTE_MS
const CURSOR = 'scrub'
/** A small store is read through in hours rather than weeks, since that costs next to nothing. */
const LEAST_STEP_ENTRIES = 64

/** Reads every entry in turn, slowly, so that a bad copy is found and replaced even if nobody asks for it. */
export function scrubber(parts: HostParts): Routine {
  const { holdings } = parts
  const { engine } = holdings

  async function step(): Promise<void> {
    let quota = Math.max(LEAST_STEP_ENTRIES, Math.ceil((engine.entryCount * SCRUB_STEP_MS) / SCRUB_MS))
    const saved = await engine.getMeta(CURSOR)
    let cursor = saved === undefined || saved.length === 0 ? undefined : toHex(saved)
    do {
      const limit = Math.min(quota, PAGE_ENTRIES)
      const page = await holdings.list(WHOLE_RING, cursor, limit)
      for (const { key } of page) await holdings.scrub(key).catch(parts.onError)
      quota -= limit
      cursor = page.length === limit ? page.at(-1)!.key : undefined
    } while (cursor !== undefined && quota > 0)
    if (cursor === undefined) await engine.check?.().catch(parts.onError)
    if (cursor !== undefined || (saved?.length ?? 0) > 0) await engine.setMeta(CURSOR, fromHex(cursor ?? ''))
  }

  return new Routine(parts, { everyMs: SCRUB_STEP_MS, gatherMs: 0, run: step })
}
