import type { ChordSettings } from '../chord/settings.ts'

export interface WorldSettings extends ChordSettings {
  trashMs: number
  cacheBytes?: number | undefined
  /** Hosts run DHash as well as Chord. */
  stores: boolean
  /** Each host is put in one of so many zones, at random. */
  zones?: number | undefined
}
