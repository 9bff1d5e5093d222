import type { Undeleted, Volume, VolumeEntry, VolumeInfo, VolumeSnapshot } from '../../index.ts'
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
  const found = await volume.stat(path, { signal })
  const entries = found.isDirectory() ? await volume.readdir(path, { withFileTypes: true, signal }) : [found]
  for (const entry of entries) await call.send({ ...entry, ...staleness })
  return staleness
}

/** A snapshot, with the name of its author's device if that is one of the user's own. */
export type NamedSnapshot = VolumeSnapshot & { deviceName?: string | undefined }

export async function volumeLog(call: Call<NamedSnapshot & Staleness>): Promise<Staleness> {
  const volume = await volumeOf(call)
  const staleness = await stalenessOf(volume, call)
  const names = await deviceNames(call)
  for await (const snapshot of volume.log({ signal: call.signal }))
    await call.send({ ...snapshot, deviceName: snapshot.author && names.get(snapshot.author.device), ...staleness })
  return staleness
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
  return { ...(await volume.restore(requiredParam(call, 'snapshot'), { signal: call.signal })), ...staleness }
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
