import type { Volume, VolumeEntry, VolumeInfo, VolumeSnapshot } from '../../index.ts'
import { flagParam, numberParam, requiredParam, type Call } from '../call.ts'

/** The volume that the call names, by name or token. */
export function volumeOf(call: Pick<Call, 'node' | 'params' | 'signal'>): Promise<Volume> {
  const name = call.params.get('name') ?? undefined
  return call.node.volumes.open(requiredParam(call, 'volume'), { name, signal: call.signal })
}

export async function volumeCreate(call: Call): Promise<VolumeInfo> {
  const options = { public: flagParam(call, 'public'), keepMs: numberParam(call, 'keepMs'), signal: call.signal }
  return infoOf(await call.node.volumes.create(requiredParam(call, 'volume'), options))
}

/** With no name it changes nothing. */
export async function volumeOpen(call: Call): Promise<VolumeInfo> {
  return infoOf(await volumeOf(call))
}

export async function volumeShare(call: Call): Promise<{ token: string }> {
  return { token: (await volumeOf(call)).share({ write: flagParam(call, 'write') }) }
}

export async function volumeList({ node, signal, send }: Call<VolumeInfo>): Promise<void> {
  let incomplete: Error | undefined
  for (const volume of await node.volumes.list({ signal, onIncomplete: (error) => (incomplete = error) }))
    await send(volume)
  if (incomplete !== undefined) throw incomplete
}

/** What is in a folder, or else the file or link itself. */
export async function volumeEntries(call: Call<VolumeEntry>): Promise<void> {
  const [volume, path, signal] = [await volumeOf(call), call.params.get('path') ?? '', call.signal]
  const found = await volume.stat(path, { signal })
  const entries = found.isDirectory() ? await volume.readdir(path, { withFileTypes: true, signal }) : [found]
  for (const entry of entries) await call.send(entry)
}

export async function volumeLog(call: Call<VolumeSnapshot>): Promise<void> {
  for await (const snapshot of (await volumeOf(call)).log({ signal: call.signal })) await call.send(snapshot)
}

export async function volumeRestore(call: Call): Promise<{ changed: number }> {
  return (await volumeOf(call)).restore(requiredParam(call, 'snapshot'), { signal: call.signal })
}

export function volumeRemove(call: Call): Promise<{ freed: boolean }> {
  return call.node.volumes.remove(requiredParam(call, 'volume'), { signal: call.signal })
}

function infoOf({ id, name, public: open, writable, own, keepMs, createdAtMs }: VolumeInfo): VolumeInfo {
  return { id, name, public: open, writable, own, keepMs, createdAtMs }
}
