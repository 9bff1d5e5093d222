import { createHash } from 'node:crypto'
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { codeOf } from '../../errors.ts'
import { keepOwner } from '../owner.ts'
import { syncFolderNow } from './flush.ts'

export const STATE_FILE = 'node.state'

/** What a node keeps outside its store, so that it still knows its ring and its keys when the store is lost. */
export interface NodeState {
  /** How many commits the index had made. An index with fewer has gone back in time. Zero until the first is saved. */
  commits: number
  entryCount: number
  /** A copy of the node's own values. */
  values: Map<string, Uint8Array>
}

type Json = Omit<NodeState, 'values'> & { values: Record<string, string> }

/** One line with the SHA-256 of the rest, and then JSON. */
export function encodeState({ commits, entryCount, values }: NodeState): Buffer {
  const encoded = [...values].map(([name, value]) => [name, Buffer.from(value).toString('base64')] as const)
  const json = JSON.stringify({ commits, entryCount, values: Object.fromEntries(encoded) } satisfies Json)
  return Buffer.from(`${checksumOf(json)}\n${json}\n`)
}

/** `undefined` if the file is damaged or missing, as it is from a folder of format 1. */
export function readState(dataDir: string): NodeState | undefined {
  let text: string
  try {
    text = readFileSync(join(dataDir, STATE_FILE), 'utf8')
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'EIO') return undefined
    throw error
  }
  const [checksum, json = ''] = text.split('\n')
  if (checksum !== checksumOf(json)) return undefined
  const { commits, entryCount, values } = JSON.parse(json) as Json
  const decoded = Object.entries(values).map(([name, value]) => [name, Buffer.from(value, 'base64')] as const)
  return { commits, entryCount, values: new Map(decoded) }
}

/** Replaces the file in one step that survives a power cut. Only the holder of the folder's lock may call it. */
export function writeState(dataDir: string, state: NodeState): void {
  const path = join(dataDir, STATE_FILE)
  const draft = `${path}.new`
  rmSync(draft, { force: true })
  writeFileSync(draft, encodeState(state), { mode: 0o600, flag: 'wx', flush: true })
  keepOwner(dataDir, draft)
  renameSync(draft, path)
  syncFolderNow(dataDir)
}

function checksumOf(json: string): string {
  return createHash('sha256').update(json).digest('hex')
}
