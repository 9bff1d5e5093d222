import { pipe } from 'it-pipe'
import type { Blocks, CallOptions } from '../blocks/api.ts'
import { InvalidInputError } from '../errors.ts'
import type { CatOptions, FilePath, FolderEntry, Stat, StatOptions } from './api.ts'
import { chunksOf, fetchLeaves } from './chunks.ts'
import { isRaw, statOf, type DagNode, type Link } from './dag-node.ts'
import { DagReader } from './dag-reader.ts'
import { entriesOf, isFolder, resolve, wrongType } from './folders.ts'

type Source = Pick<Blocks, 'get'>

export async function* cat(
  blocks: Source,
  path: FilePath,
  options: CatOptions = {},
): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  const start = byteCount('offset', options.offset ?? 0)
  const end = start + byteCount('length', options.length ?? Infinity)
  const dag = new DagReader(blocks, options.signal)
  try {
    const file = await resolve(dag, path)
    if (file.type !== 'file') throw wrongType(path, file, 'a file')
    const totalBytes = Math.min(end, file.sizeBytes) - start
    if (totalBytes <= 0) return

    yield* pipe(
      chunksOf(dag, file, { start, end }),
      (parts) => fetchLeaves<Uint8Array<ArrayBuffer>>(dag, parts),
      (chunks) => withProgress(chunks, totalBytes, options),
    )
  } finally {
    dag.close()
  }
}

async function* withProgress(
  chunks: AsyncIterable<Uint8Array<ArrayBuffer>>,
  totalBytes: number,
  { onProgress }: CatOptions,
): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  let bytes = 0
  for await (const chunk of chunks) {
    bytes += chunk.length
    onProgress?.({ bytes, totalBytes })
    yield chunk
  }
}

export async function stat(blocks: Source, path: FilePath, { signal, onBlock }: StatOptions = {}): Promise<Stat> {
  return statOf(await resolve(new DagReader(blocks, signal, onBlock), path))
}

export async function* ls(blocks: Source, path: FilePath, options: CallOptions = {}): AsyncGenerator<FolderEntry> {
  const dag = new DagReader(blocks, options.signal)
  try {
    const folder = await resolve(dag, path)
    if (!isFolder(folder)) throw wrongType(path, folder, 'a folder')
    for await (const [link, node] of dag.descend(entriesOf(dag, folder), needsNode)) {
      yield { name: link.name, ...statOfEntry(link, node) }
    }
  } finally {
    dag.close()
  }
}

/** A raw block is a whole small file. If its folder gives its size, there is nothing to learn by fetching it. */
export function needsNode({ cid, claimedBytes }: Link): boolean {
  return !isRaw(cid) || claimedBytes === 0
}

export function statOfEntry({ cid, claimedBytes }: Link, node: DagNode | undefined): Stat {
  return node === undefined ? { type: 'file', cid, sizeBytes: claimedBytes } : statOf(node)
}

function byteCount(option: string, value: number): number {
  if (value >= 0 && (Number.isSafeInteger(value) || value === Infinity)) return value
  throw new InvalidInputError(`The ${option} must be a whole number of bytes, 0 or more, not ${String(value)}.`)
}
