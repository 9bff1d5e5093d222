import type { CheckReport, FolderEntry, TransferProgress } from '../../index.ts'
import type { WithTextCid, GetHeader } from '../../sync/tree-headers.ts'
import { requiredParam, spaceOf, type Call } from '../call.ts'

export async function cat(call: Call<Uint8Array, TransferProgress>): Promise<void> {
  const { signal, onProgress } = call
  const { files } = await spaceOf(call)
  for await (const chunk of files.cat(requiredParam(call, 'path'), { signal, onProgress })) await call.send(chunk)
}

export async function get(call: Call<GetHeader | Uint8Array, TransferProgress>): Promise<void> {
  const { signal, onProgress } = call
  const { files } = await spaceOf(call)
  for await (const entry of files.walk(requiredParam(call, 'path'), { signal, onProgress })) {
    const cid = entry.cid.toString()
    if (entry.type === 'file') {
      await call.send({ type: 'file', path: entry.path, cid, sizeBytes: entry.sizeBytes })
      for await (const chunk of entry.content) await call.send(chunk)
    } else {
      await call.send({ ...entry, cid })
    }
  }
}

export async function ls(call: Call<WithTextCid<FolderEntry>>): Promise<void> {
  const { files } = await spaceOf(call)
  for await (const entry of files.ls(requiredParam(call, 'path'), { signal: call.signal })) {
    await call.send({ ...entry, cid: entry.cid.toString() })
  }
}

export async function check(call: Call<never, CheckReport>): Promise<CheckReport> {
  const { files } = await spaceOf(call)
  return files.check(requiredParam(call, 'path'), { signal: call.signal, onProgress: call.onProgress })
}
