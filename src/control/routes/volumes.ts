import type { Moment, PathChange, Undeleted, Volume, VolumeEntry, VolumeInfo, VolumeSnapshot } from '../../index.ts'
import type { CheckFindings } from '../../sync/index.ts'
import { lossesKnownTo } from '../../sync/live/node-parts.ts'
import { flagParam, numberParam, requiredParam, writeOptions, type Call } from '../call.ts'
import { DEVICE_NAMES_MS } from '../limits.ts'

interface Staleness {
  stale?: true
}

type CheckFinding = { path: string; state: 'missing' | 'unavailable' } | { range: CheckFindings['lostRanges'][number] }

/** The volume that the call names, by name or token. */
export function volumeOf(call: Pick<Call, 'node' | 'params' | 'signal'>): Promise<Volume> {
  const name = call.params.get('name') ?? undefined
  return call.node.volumes.open(requiredParam(call, 'volume'), {
    name,
    allowStale: flagParam(call, 'allowStale'),
    ...writeOptions(call),
  })
}

/** The snapshot that the call names, by its id or by a time, if it names one. */
export function momentOf(call: Pick<Call, 'params'>): Moment | undefined {
  return call.params.get('snapshot') ?? numberParam(call, 'atMs')
}

export async function volumeCreate(call: Call): Promise<VolumeInfo> {
  const options = { public: flagParam(call, 'public'), keepMs: numberParam(call, 'keepMs'), ...writeOptions(call) }
  return infoOf(await call.node.volumes.create(requiredParam(call, 'volume'), options))
}

/** With no name it changes nothing. */
export async function volumeOpen(call: Call): Promise<VolumeInfo> {
  return infoOf(await volumeOf(call))
}

/** Makes a volume of the user's own again if it has lost its root. */
export async function volumeRemake(call: Call): Promise<VolumeInfo> {
  try {
    return await volumeOpen(call)
  } catch (error) {
    // Only that error says what kind of volume it was.
    if (!(error instanceof Error && 'public' in error && typeof error.public === 'boolean')) throw error
    const options = { public: error.public, ...writeOptions(call) }
    return infoOf(await call.node.volumes.create(requiredParam(call, 'volume'), options))
  }
}

export function volumeLosses({ node, signal }: Call): Promise<string[]> {
  return lossesKnownTo(node, signal)
}

export async function volumeList({ node, signal, send }: Call<VolumeInfo>): Promise<void> {
  let incomplete: Error | undefined
  for (const volume of await node.volumes.list({ signal, onIncomplete: (error) => (incomplete = error) }))
    await send(volume)
  if (incomplete !== undefined) throw incomplete
}

/** What is in a folder, or else the file or link itself. */
export async function volumeEntries(call: Call<VolumeEntry & Staleness>): Promise<Staleness> {
  const [volume, path, signal] = [await volumeOf(call), call.params.get('path') ?? '', call.signal]
  const staleness = await stalenessOf(volume, call)
  const moment = momentOf(call)
  const tree = moment === undefined ? volume : await volume.at(moment, { signal })
  const found = await tree.stat(path, { signal })
  const entries = found.isDirectory() ? await tree.readdir(path, { withFileTypes: true, signal }) : [found]
  for (const entry of entries) await call.send({ ...entry, ...staleness })
  return staleness
}

/** A snapshot, with the name of its author's device if that is one of the user's own. */
export type NamedSnapshot = VolumeSnapshot & { deviceName?: string | undefined }

/** A snapshot's changes go one by one before it, as there may be more than fit in a frame. */
export async function volumeLog(call: Call<PathChange | (NamedSnapshot & Staleness)>): Promise<Staleness> {
  const volume = await volumeOf(call)
  const staleness = await stalenessOf(volume, call)
  const names = await deviceNames(call)
  const options = { path: call.params.get('path') ?? undefined, changes: numberParam(call, 'changes') }
  for await (const { changes = [], ...snapshot } of volume.log({ ...options, signal: call.signal })) {
    for (const change of changes) await call.send(change)
    await call.send({ ...snapshot, deviceName: snapshot.author && names.get(snapshot.author.device), ...staleness })
  }
  return staleness
}

/** Says which snapshot an id or a time stands for. */
export async function volumeSnapshot(call: Call): Promise<Pick<VolumeSnapshot, 'id' | 'atMs'>> {
  const moment = momentOf(call) ?? requiredParam(call, 'snapshot')
  const { id, atMs } = await (await volumeOf(call)).at(moment, { signal: call.signal })
  return { id, atMs }
}

/** The names of the user's own devices, by their keys. A log can do without them, so it does not wait long or fail. */
async function deviceNames({ node, signal }: Pick<Call, 'node' | 'signal'>): Promise<Map<string, string | undefined>> {
  const soon = AbortSignal.any([signal, AbortSignal.timeout(DEVICE_NAMES_MS)])
  const devices = await node.devices({ signal: soon }).catch(() => [])
  return new Map(devices.map(({ id, name }) => [id, name]))
}

/** The paths go one by one, as there may be more than fit in a frame. */
export async function volumeCheck(call: Call<CheckFinding>): Promise<{ files: number; minCopies: number } & Staleness> {
  const volume = await volumeOf(call)
  const staleness = await stalenessOf(volume, call)
  const { files, minCopies, missing, unavailable, lostRanges } = await volume.check({ signal: call.signal })
  for (const path of missing) await call.send({ path, state: 'missing' })
  for (const path of unavailable) await call.send({ path, state: 'unavailable' })
  for (const range of lostRanges) await call.send({ range })
  return { files, minCopies, ...staleness }
}

export async function volumeAcceptLoss(call: Call): Promise<void> {
  await (await volumeOf(call)).acceptLoss({ signal: call.signal })
}

export async function volumePrune(call: Call): Promise<{ snapshots: number }> {
  return (await volumeOf(call)).prune({ keepMs: numberParam(call, 'keepMs'), signal: call.signal })
}

export async function volumeRestore(call: Call): Promise<{ changed: number } & Staleness> {
  const volume = await volumeOf(call)
  const staleness = await stalenessOf(volume, call)
  const options = { path: call.params.get('path') ?? undefined, signal: call.signal }
  return { ...(await volume.restore(momentOf(call) ?? requiredParam(call, 'snapshot'), options)), ...staleness }
}

export function volumeRemove(call: Call): Promise<{ freed: boolean }> {
  return call.node.volumes.remove(requiredParam(call, 'volume'), writeOptions(call))
}

export function volumeUndelete(call: Call): Promise<Undeleted> {
  const options = { as: call.params.get('as') ?? undefined, ...writeOptions(call) }
  return call.node.volumes.undelete(requiredParam(call, 'volume'), options)
}

/** Without `allowStale`, a read that cannot be proven fails. */
async function stalenessOf(volume: Volume, call: Pick<Call, 'params' | 'signal'>): Promise<Staleness> {
  const stale = flagParam(call, 'allowStale') && (await volume.checkpoint({ signal: call.signal })).stale
  return stale ? { stale } : {}
}

function infoOf({ id, name, public: open, writable, own, keepMs, createdAtMs }: VolumeInfo): VolumeInfo {
  return { id, name, public: open, writable, own, keepMs, createdAtMs }
}
