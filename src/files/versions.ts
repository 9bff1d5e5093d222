// Compares the blocks of two versions of a file, so that a reader who has the one fetches only what is new in the other.

import type { CID } from 'multiformats/cid'
import { RingstoreError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import { chunksOf, fetchLeaves, WHOLE, type Leaf } from './chunks.ts'
import { isRaw, malformed } from './dag-node.ts'
import type { DagReader } from './dag-reader.ts'
import { MAX_EARLIER_BLOCKS } from './limits.ts'

/** Stands for bytes that the reader has already, at this place in the version that it has. */
export interface ReusedRange {
  type: 'reuse'
  offset: number
  length: number
}

type Part = Leaf | Uint8Array<ArrayBuffer>

/** Tells a block from all others, in less memory than its CID takes. */
export function nameOfBlock(digest: Uint8Array): string {
  return toHex(digest.subarray(0, 20))
}

/**
 * Calls `onLeaf` for the leaves of an earlier version, and fetches only its index blocks to do so. That version only
 * saves work, so if part of it cannot be read, the leaves before that part are all there is.
 */
export async function visitEarlier(
  dag: DagReader,
  file: CID,
  onLeaf: (leaf: Leaf, offset: number) => void,
): Promise<void> {
  if (isRaw(file)) return
  let [offset, leaves] = [0, 0]
  try {
    for await (const part of partsOf(dag, file)) {
      if (!(part instanceof Uint8Array)) onLeaf(part, offset)
      offset += part instanceof Uint8Array ? part.length : part.sizeBytes
      if (++leaves >= MAX_EARLIER_BLOCKS) return
    }
  } catch (error) {
    if (!(error instanceof RingstoreError)) throw error
  } finally {
    dag.close()
  }
}

/** The content of `file`, with a range of `earlier` in place of each run of blocks that both have. */
export async function* changesFrom(
  openReader: () => DagReader,
  earlier: CID,
  file: CID,
): AsyncGenerator<Uint8Array<ArrayBuffer> | ReusedRange> {
  const offsets = new Map<string, number>()
  if (!isRaw(file))
    await visitEarlier(openReader(), earlier, ({ cid }, offset) =>
      offsets.set(nameOfBlock(cid.multihash.digest), offset),
    )

  async function* withRanges(parts: AsyncIterable<Part>): AsyncGenerator<Part | ReusedRange> {
    let run: ReusedRange | undefined
    for await (const part of parts) {
      const offset = part instanceof Uint8Array ? undefined : offsets.get(nameOfBlock(part.cid.multihash.digest))
      if (run !== undefined && offset !== run.offset + run.length) {
        yield run
        run = undefined
      }
      if (offset === undefined) yield part
      else (run ??= { type: 'reuse', offset, length: 0 }).length += (part as Leaf).sizeBytes
    }
    if (run !== undefined) yield run
  }

  const dag = openReader()
  try {
    yield* fetchLeaves<Uint8Array<ArrayBuffer> | ReusedRange>(dag, withRanges(partsOf(dag, file)))
  } finally {
    dag.close()
  }
}

async function* partsOf(dag: DagReader, file: CID): AsyncGenerator<Part> {
  const node = await dag.node(file)
  if (node.type !== 'file') throw malformed(file, 'it is not file content')
  yield* chunksOf(dag, node, WHOLE)
}
