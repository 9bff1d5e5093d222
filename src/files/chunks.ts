import type { CID } from 'multiformats/cid'
import { readAhead } from '../time/read-ahead.ts'
import { isRaw, malformed, type FileNode } from './dag-node.ts'
import type { DagReader } from './dag-reader.ts'
import { READ_WINDOW } from './limits.ts'
import { ReadWindow } from './read-window.ts'

/** The part of a block or file from `start` up to `end`. Either may lie outside it. */
export interface Range {
  start: number
  end: number
}

/** A raw block that is still to be fetched, with the size that its parent gave for it. */
export interface Leaf extends Range {
  type: 'leaf'
  cid: CID
  parent: CID
  sizeBytes: number
  /** The name of the link to it. */
  name?: string
}

export const WHOLE: Range = { start: 0, end: Infinity }

/**
 * Says where a range of a file is, in order, and fetches only its index blocks to do so.
 * Leaves are fetched by a stage of their own, so that their window can run on across index blocks and files.
 */
export async function* chunksOf(
  dag: DagReader,
  file: FileNode,
  range: Range,
): AsyncGenerator<Leaf | Uint8Array<ArrayBuffer>> {
  const data = cut(file.data, range)
  if (data.length > 0) yield data
  if (file.linkSizes.length === 0) return

  for await (const [part, node] of dag.descend(partsIn(file, range), ({ cid }) => !isRaw(cid))) {
    if (node === undefined) {
      yield part
      continue
    }
    if (node.type !== 'file') throw malformed(file.cid, `its part ${part.cid.toString()} is not file content`)
    checkSize(part, node.sizeBytes)
    yield* chunksOf(dag, node, part)
  }
}

function* partsIn(file: FileNode, { start, end }: Range): Generator<Leaf> {
  let offset = file.data.length
  let index = 0
  for (const { cid, name } of file.links()) {
    if (offset >= end) return
    const sizeBytes = file.linkSizes[index++] ?? 0
    // Empty parts are skipped unread: a tree of them could be endless without holding a byte.
    if (sizeBytes > 0 && offset + sizeBytes > start) {
      yield { type: 'leaf', cid, parent: file.cid, sizeBytes, name, start: start - offset, end: end - offset }
    }
    offset += sizeBytes
  }
}

/** Replaces each leaf by its bytes, fetching a window of them at once. Everything else passes through in order. */
export async function* fetchLeaves<Other extends object>(
  dag: DagReader,
  parts: AsyncIterable<Leaf | Other>,
): AsyncGenerator<Uint8Array<ArrayBuffer> | Other> {
  const window = new ReadWindow(() => performance.now())
  const blockAt = sharingRepeats(dag)
  let windowBytes = 0
  const fetched = readAhead(parts, {
    admits: (part, queued) => queued < READ_WINDOW.parts && windowBytes + weightOf(part) <= window.bytes,
    async load(part) {
      const weight = weightOf(part)
      windowBytes += weight
      if (!isLeaf(part)) return { weight, value: part, fetchMs: Infinity }
      const startedAt = performance.now()
      return { weight, value: bytesIn(await blockAt(part.cid), part), fetchMs: performance.now() - startedAt }
    },
  })
  for await (const { weight, value, fetchMs } of fetched) {
    dag.signal.throwIfAborted()
    yield value
    windowBytes -= weight
    window.taken(weight, fetchMs)
  }
}

function isLeaf(part: object): part is Leaf {
  return 'type' in part && part.type === 'leaf'
}

function weightOf(part: object): number {
  if (part instanceof Uint8Array) return part.length
  return isLeaf(part) ? part.sizeBytes : 0
}

/**
 * The empty space of a disk image is one block, over and over. So a block that comes twice in a row is kept. Each use
 * gets a copy, as a reader may change what it is given.
 */
function sharingRepeats(dag: DagReader): DagReader['block'] {
  let last: CID | undefined
  let kept: { cid: CID; block: ReturnType<DagReader['block']> } | undefined
  return async (cid) => {
    if (cid.equals(last) && !cid.equals(kept?.cid)) kept = { cid, block: dag.block(cid) }
    last = cid
    return kept?.cid.equals(cid) === true ? new Uint8Array(await kept.block) : dag.block(cid)
  }
}

function bytesIn(block: Uint8Array<ArrayBuffer>, leaf: Leaf): Uint8Array<ArrayBuffer> {
  checkSize(leaf, block.length)
  return cut(block, leaf)
}

function checkSize({ cid, parent, sizeBytes }: Leaf, actualBytes: number): void {
  if (actualBytes !== sizeBytes) {
    throw malformed(parent, `it gives ${sizeBytes} bytes as the size of ${cid.toString()}, which has ${actualBytes}`)
  }
}

function cut(bytes: Uint8Array<ArrayBuffer>, { start, end }: Range): Uint8Array<ArrayBuffer> {
  return bytes.subarray(Math.max(start, 0), end)
}
