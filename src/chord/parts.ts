import type { Surroundings } from '../time/routine.ts'
import type { OwnRecord } from './own-record.ts'
import type { Peers } from './peers.ts'
import type { ChordSettings } from './settings.ts'
import type { RingView } from './view.ts'

/** What the pieces of the protocol share. Each asks for those that it uses. */
export interface Parts extends Surroundings {
  settings: ChordSettings
  view: RingView
  peers: Peers
  own: OwnRecord
}
