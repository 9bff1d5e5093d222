// These serve the calls of a `SyncVolume`, so that a push or pull in another process works as one in this would.
import { InvalidInputError } from '../../errors.ts'
import type { Receipt, WantedPath } from '../../index.ts'
import {
  libraryVolume,
  snapshotVolume,
  type ListedEntry,
  type ListedState,
  type CheckpointReached,
  type ReadItem,
  type SyncVolume,
  type WriteHeader,
  type WriteOutcome,
} from '../../sync/index.ts'
import { flagParam, type Call } from '../call.ts'
import type { Frame } from '../frames.ts'
import { momentOf, volumeOf } from './volumes.ts'

/** `expected` is a list of checkpoints in JSON. The volume checks each. */
export async function volumeWalk(call: Call<ListedEntry>): Promise<ListedState> {
  const since = call.params.get('since') ?? undefined
  const expected = [JSON.parse(call.params.get('expected') ?? '[]')].flat().map(String)
  return (await syncVolumeOf(call)).list({ since, expected }, call.send)
}

/** An upload that is cut off throws from the body, so it is never taken for a shorter file. */
export async function volumeWrite(call: Call<WriteOutcome | CheckpointReached>): Promise<Receipt | null> {
  async function* parts(): AsyncGenerator<WriteHeader | Uint8Array> {
    for await (const frame of call.body) yield frame.kind === 'bytes' ? frame.bytes : (itemIn(frame) as WriteHeader)
  }
  return (await syncVolumeOf(call)).write(parts(), call.send)
}

/** The body is `{ path, base }` for each file to read. */
export async function volumeRead(call: Call<ReadItem | CheckpointReached>): Promise<void> {
  async function* paths(): AsyncGenerator<WantedPath> {
    for await (const frame of call.body) yield itemIn(frame) as WantedPath
  }
  await (await syncVolumeOf(call)).read(paths(), call.send)
}

async function syncVolumeOf(call: Pick<Call, 'node' | 'params' | 'signal'>): Promise<SyncVolume> {
  const [volume, moment, signal] = [await volumeOf(call), momentOf(call), call.signal]
  const options = { signal, skipUnavailable: flagParam(call, 'allowStale') }
  if (moment === undefined) return libraryVolume(volume, options)
  return snapshotVolume(volume, await volume.at(moment, { signal }), options)
}

/** The volume checks the fields. */
function itemIn(frame: Frame): object {
  if (frame.kind === 'item' && typeof frame.value === 'object' && frame.value !== null) return frame.value
  throw new InvalidInputError('The body of this call must be entries, each file followed by its content.')
}
