import type { ChordSettings } from '../chord/settings.ts'

export interface WorldSettings extends ChordSettings {
  trashMs: number
  cacheBytes?: number | undefined
  /** Hosts run DHash as well as Chord. */
  stores: boolean
  /**
   * - `none`: all machines sign as one device, and holders check only signatures.
   * - `devices`: each machine has a device of its own, and holders check each signer's rights. Any host may join.
   * - `roster`: the ring is claimed too, so hosts join by invite, and every call is held to the roster.
   */
  access: 'none' | 'devices' | 'roster'
  /** Hosts keep registers, which only transactions need. */
  registers?: boolean | undefined
  /** Each host is put in one of so many zones, at random. */
  zones?: number | undefined
}
