import type { Surroundings } from '../time/routine.ts'
import type { OwnRecord } from './own-record.ts'
import type { Peers } from './peers.ts'
import type { View } from './view.ts'

export interface ChordSettings {
  /** How many live, established hosts a successor list spans. */
  successors: number
  /** How many members to keep beyond neighbours and fingers. With 0 this is plain Chord. */
  cacheHosts: number
  stabilizeMs: number
  repairDelayMs: number
}

/** What the pieces of the protocol share. Each asks for those that it uses. */
export interface Parts extends Surroundings {
  settings: ChordSettings
  view: View
  peers: Peers
  own: OwnRecord
}
