// Puts into words how a synced folder stands.

import { codeOf, NotFoundError } from '../../errors.ts'
import type { Volume } from '../../index.ts'
import { COPY_MARK } from '../../volumes/path.ts'
import { counted } from '../../words.ts'
import { isFolderKey } from '../entries.ts'
import type { SomePaths, SyncSettings, SyncStatus } from './api.ts'
import { NAMED_PATHS } from './limits.ts'
import { ReplacedError } from './volume-link.ts'

/** Git rewrites these as it works, and a copy of one needs nobody's attention. */
const GITS_OWN = /\.git\/(index|logs\/|[A-Z_]+_(HEAD|EDITMSG)|packed-refs|info\/refs|objects\/)/

export interface Condition extends Pick<SyncStatus, 'stale' | 'copies' | 'shortOfCopies' | 'watched' | 'rescans'> {
  obstacle: Error | undefined
  volume: Pick<Volume, 'writable'> | undefined
  /** Of all that is synced. */
  keys: Iterable<string>
  isBusy: boolean
  held: string[]
  unsettled: Set<string>
  failures: Map<string, { message: string }>
}

export function statusOf(settings: SyncSettings, condition: Condition): SyncStatus {
  const { obstacle, volume, keys, isBusy, held, unsettled, failures, ...plain } = condition
  const files = [...keys].filter((key) => !isFolderKey(key))
  const conflicts = files.filter((key) => COPY_MARK.test(key) && !GITS_OWN.test(key))
  const reason = reasonToWait(condition)
  const working = isBusy || unsettled.size > 0 ? 'syncing' : conflicts.length > 0 ? 'conflicts' : 'in step'
  return {
    dir: settings.root,
    volume: settings.label,
    exclude: settings.exclude,
    state: reason === undefined ? working : 'waiting',
    reason,
    needsConfirmation: obstacle === undefined ? held.length > 0 : obstacle instanceof ReplacedError,
    ...plain,
    readOnly: volume?.writable === false,
    files: files.length,
    conflicts: someOf(conflicts),
    heldDeletions: someOf(held),
    unsettled: someOf([...unsettled]),
    failed: {
      ...someOf([...failures.keys()]),
      messages: [...new Set([...failures.values()].map(({ message }) => message))].slice(0, NAMED_PATHS),
    },
  }
}

function reasonToWait({ obstacle, held, failures, stale }: Condition): string | undefined {
  if (codeOf(obstacle) === 'EREMOVED' || (obstacle instanceof NotFoundError && obstacle.code === 'ENOENT'))
    return `${obstacle!.message} The files here are left as they are. "volume undelete" brings back a removed volume.`
  if (obstacle !== undefined) return obstacle.message
  if (held.length > 0)
    return `It holds back the deletion of ${counted(held.length, 'file')}. "sync confirm" lets that through, and "sync restore" fetches them again.`
  if (failures.size > 0) return `${counted(failures.size, 'path')} did not go through.`
  if (stale) return 'Hosts are away, and may have newer changes. Until they are back, nothing is deleted here.'
  return undefined
}

function someOf(paths: string[]): SomePaths {
  return { count: paths.length, paths: paths.slice(0, NAMED_PATHS) }
}
