import type { Volume, VolumeAccess } from '../../index.ts'
import type { SyncParts } from '../api.ts'

/** What a folder is kept in step with. It is saved in the node's data folder. */
export interface SyncSettings {
  /** It is new each time that the folder is added, or another is accepted in its place. */
  id: string
  /** The folder's real path. */
  root: string
  /** The volume's name, or a token. */
  volume: string
  /** What to call the volume, since a token must not be shown. */
  label: string
  exclude: string[]
  /** The folder and the volume that the user meant. Another at that path, or of that name, waits for a yes. */
  folderIdentity: string
  volumeId: string
}

/** All that keeping a folder in step touches. */
export interface LiveParts extends Pick<SyncParts, 'fs' | 'clock' | 'dataDir'> {
  open(volume: string, access: VolumeAccess, signal: AbortSignal): Promise<Volume>
  /** An id for each loss that the ring has had. */
  losses(signal: AbortSignal): Promise<string[]>
  /** How many copies the ring can be expected to keep. */
  wantedCopies(signal: AbortSignal): Promise<number>
  say(message: string): void
}

/** Some paths, and how many there are in all. */
export interface SomePaths {
  count: number
  paths: string[]
}

export interface SyncStatus {
  dir: string
  /** The volume's name, or the start of its id if it was given by a token. */
  volume: string
  exclude: string[]
  /** `conflicts` is in step too, with conflict copies for someone to look at. */
  state: 'in step' | 'syncing' | 'waiting' | 'conflicts'
  /** What it is waiting for. */
  reason: string | undefined
  /** It waits for "sync confirm". */
  needsConfirmation: boolean
  /** Too few hosts have answered to prove that the volume has nothing newer. */
  stale: boolean
  /** The fewest copies that its last changes are known to have. */
  copies: number | undefined
  shortOfCopies: boolean
  /** The volume was opened with a read token, so changes here stay here. */
  readOnly: boolean
  /** Changes are noticed as they happen. Otherwise the folder is scanned again and again. */
  watched: boolean
  files: number
  conflicts: SomePaths
  /** Deleted here, and not yet from the volume. */
  heldDeletions: SomePaths
  /** Still being written, or open in a program. */
  unsettled: SomePaths
  failed: SomePaths & { messages: string[] }
  /** How often the whole folder has been compared since the node started. */
  rescans: number
}
