import type { DHash } from '../dhash/dhash.ts'
import { MINUTE_MS } from '../limits.ts'
import { guarded } from '../options.ts'
import type { NodeVolumes, Synced } from '../spaces/api.ts'
import { alreadySynced, type OwnSpaces } from '../spaces/spaces.ts'
import type { OwnVolumes } from '../spaces/volumes.ts'
import { Routine } from '../time/routine.ts'
import type { Volume, Volumes } from '../volumes/api.ts'
import type { LocalAccess } from './local-access.ts'
import { VOLUMES_CALLS } from './signatures.ts'

/** The first look waits until a start has calmed down. Snapshots are kept for days, so hours between looks lose little. */
const LOOK_MS = { first: 2 * MINUTE_MS, every: 240 * MINUTE_MS }

/** A page that has no volumes never loads their code. */
async function load(spaces: OwnSpaces): Promise<OwnVolumes> {
  return new (await import('./extras.ts')).OwnVolumes(spaces)
}

export function lazyVolumes(spaces: OwnSpaces, replicas: () => LocalAccess): NodeVolumes {
  const loaded = (): Promise<Volumes> => load(spaces)
  const inRing = (volume: Volume): Volume & Synced => ({ ...volume, synced: alreadySynced })
  const calls: NodeVolumes = {
    create: async (name, { local, ...options } = {}) =>
      local === true
        ? (await replicas().load()).createVolume(name, options)
        : inRing(await (await loaded()).create(name, options)),
    open: async (name, { local, ...options } = {}) =>
      local === true
        ? (await replicas().load()).openVolume(name, options)
        : inRing(await (await loaded()).open(name, options)),
    list: async (options) => (await loaded()).list(options),
    remove: async (name, options) =>
      replicas().removing('volume', name, async () => (await loaded()).remove(name, options)),
    undelete: async (name, options) => (await loaded()).undelete(name, options),
  }
  return guarded('volumes', calls, VOLUMES_CALLS)
}

/** Reads the user's volumes now and then, which sets off the collection of any that has something to free. */
export function tendVolumes(spaces: OwnSpaces, dhash: Pick<DHash, 'clock' | 'onError' | 'stopping'>): void {
  const { stopping: signal, onError } = dhash
  if (signal.aborted) return
  const run = async (): Promise<void> => {
    if (!(await spaces.hasSecret())) return
    await (await load(spaces)).collectAll({ signal, onIncomplete: onError }, onError).catch(onError)
  }
  const routine = new Routine(dhash, { everyMs: LOOK_MS.every, gatherMs: 0, run })
  signal.addEventListener('abort', () => routine.stop())
  routine.start(LOOK_MS.first)
}
