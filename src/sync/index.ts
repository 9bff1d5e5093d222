/**
 * Push and pull: a folder on disk against a volume. They are handed the disk, the volume and the clock, so the command
 * line and the simulator run the same code.
 *
 * ```ts
 * const parts = { fs, volume: libraryVolume(volume, { signal }), clock, dataDir: '/node', losses: [], signal }
 * const report = await push(parts, '/home/ann/work', { delete: true })
 * ```
 */
export type * from './api.ts'
export { DamageMark } from './damage-mark.ts'
export { STAGE_PREFIX } from './entries.ts'
export { LOCAL_TO_A_MACHINE } from './ignores.ts'
export { libraryVolume } from './library-volume.ts'
export type * from './options.ts'
export { pullPast, snapshotVolume } from './past.ts'
export { pull } from './pull.ts'
export { push } from './push.ts'
export type { Report } from './report.ts'
export type * from './live/api.ts'
export { SyncedFolder } from './live/synced-folder.ts'
