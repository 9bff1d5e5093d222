import type { CheckReport, FolderEntry, Stat, TransferProgress } from '../../index.ts'
import { requiredParam, type Call, type WithTextCid } from '../call.ts'

/** An entry of a tree that is being read. A file's content follows it. */
export type TreeHeader = WithTextCid<Stat & { path: string }>

export async function cat(call: Call<Uint8Array, TransferProgress>): Promise<void> {
  const { node, signal, onProgress } = call
  for await (const chunk of node.files.cat(requiredParam(call, 'path'), { signal, onProgress })) await call.send(chunk)
}

export async function get(call: Call<TreeHeader | Uint8Array, TransferProgress>): Promise<void> {
  const { node, signal, onProgress } = call
  for await (const entry of node.files.walk(requiredParam(call, 'path'), { signal, onProgress })) {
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
  for await (const entry of call.node.files.ls(requiredParam(call, 'path'), { signal: call.signal })) {
    await call.send({ ...entry, cid: entry.cid.toString() })
  }
}

export async function check(call: Call<never, CheckReport>): Promise<CheckReport> {
  return call.node.files.check(requiredParam(call, 'path'), { signal: call.signal, onProgress: call.onProgress })
}
