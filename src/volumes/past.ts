// A volume as it was. The calls that read a volume are run on a store whose rows are those of a snapshot.

import { fromString } from 'uint8arrays/from-string'
import { quote } from '../files/path.ts'
import { guarded } from '../options.ts'
import { lostContent } from '../tables/chunks.ts'
import { lostOrAway, withLossChecks } from '../tables/lost-or-collected.ts'
import type { State } from '../tables/state.ts'
import type { Moment, PastVolume, Volume } from './api.ts'
import type { Item } from './item.ts'
import { VOLUME_CALLS } from './signatures.ts'
import { describe, snapshotAt } from './snapshots.ts'
import { VolumeStore } from './store.ts'

class PastStore extends VolumeStore {
  constructor(
    { table, files, uploads, access }: VolumeStore,
    private readonly past: State,
  ) {
    super(table, files, uploads, access)
  }

  override async state(signal: AbortSignal | undefined): Promise<State> {
    // A snapshot never changes, but the right to read it may have been taken back.
    return this.table.host.withStore(signal, async () => this.past)
  }

  protected override whyMissing({ path, rowKey, file }: Item): Promise<unknown> {
    const message = `Part of this version of ${quote(path)} is gone: its snapshot has been freed, or the ring has lost it.`
    return lostOrAway(this.table, lostContent(message, fromString(rowKey ?? path), file!))
  }
}

/** `callsOn` makes a volume's calls for a store. */
export async function pastVolume(
  store: VolumeStore,
  moment: Moment,
  signal: AbortSignal | undefined,
  callsOn: (store: VolumeStore) => object,
): Promise<PastVolume> {
  const state = await store.state(signal)
  const snapshot = await snapshotAt(state, moment, store.nowMs())
  const calls = withLossChecks(
    store.table,
    callsOn(new PastStore(store, { ...state, rows: snapshot.rows })),
    [],
    lostOrAway,
  )
  const checked = guarded('volume', calls, VOLUME_CALLS) as Volume
  const read = (path: string, options?: object | string): unknown =>
    checked.readFile(path, typeof options === 'string' ? ({ encoding: options } as object) : options)
  return {
    ...(await describe(snapshot)),
    readFile: read as Volume['readFile'],
    createReadStream: checked.createReadStream.bind(checked),
    readdir: checked.readdir.bind(checked),
    stat: checked.stat.bind(checked),
    readlink: checked.readlink.bind(checked),
    open: checked.open.bind(checked),
    walk: checked.walk.bind(checked),
    readMany: checked.readMany.bind(checked),
  }
}
