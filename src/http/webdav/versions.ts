import type { VolumeEntry } from '../../index.ts'
import type { Exchange } from '../web/exchange.ts'

// Two headers of our own, with which a mount says which versions its programs have seen.

/** On a GET: the version to read, though the path may have another by now. */
export const VERSION_HEADER = 'ringstore-version'
/**
 * The versions that a PUT, MOVE or DELETE may destroy, between commas. Any other becomes a conflict copy, or makes the
 * DELETE fail with 412. A folder is deleted only if it is empty, and is never replaced.
 */
export const REPLACES_HEADER = 'ringstore-replaces'
export const NO_VERSION = 'none'

/** The header as a volume's `replaces`. */
export function replacedBy(exchange: Exchange, found: VolumeEntry | undefined): string | null | undefined {
  const versions = exchange.header(REPLACES_HEADER)?.split(',')
  return versions && (versions.find((version) => version === found?.version) ?? null)
}
