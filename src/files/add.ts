import type { CID } from 'multiformats/cid'
import { raceSignal } from 'race-signal'
import type { Blocks } from '../blocks/api.ts'
import { InvalidInputError } from '../errors.ts'
import type { AddOptions, FileContent, TreeEntry } from './api.ts'
import { BlockWriter } from './block-writer.ts'
import { faultInTarget, namesToStore, quote } from './path.ts'
import { storeFile, storeSymlink, TreeBuilder, type Child } from './tree-builder.ts'

type Entries = Iterable<TreeEntry> | AsyncIterable<TreeEntry>

const PROGRESS_STEP_BYTES = 1024 * 1024
const encoder = new TextEncoder()

export async function addTree(blocks: Pick<Blocks, 'put'>, entries: Entries, options: AddOptions = {}): Promise<CID> {
  options.signal?.throwIfAborted()
  const writer = new BlockWriter(blocks, options)
  try {
    // The race ends the call even while the source is stalled.
    const { cid } = await raceSignal(storeTree(writer, entries, options), writer.signal)
    const receipt = await writer.finish()
    options.onReceipt?.(receipt)
    return cid
  } catch (error) {
    await writer.cancel(error)
    throw error
  }
}

async function storeTree(writer: BlockWriter, entries: Entries, { onProgress }: AddOptions): Promise<Child> {
  const tree = new TreeBuilder(writer)
  let bytes = 0
  let count = 0
  let loneRoot: Child | undefined

  async function* counted(content: FileContent): AsyncGenerator<Uint8Array> {
    for await (const piece of piecesOf(content)) {
      writer.signal.throwIfAborted()
      const chunk = typeof piece === 'string' ? encoder.encode(piece) : piece
      if (!(chunk instanceof Uint8Array)) throw new InvalidInputError('A stream must give Uint8Arrays or strings.')
      // In slices, so that progress moves even when the content is one large buffer.
      for (let start = 0; start < chunk.length; start += PROGRESS_STEP_BYTES) {
        const slice = chunk.subarray(start, start + PROGRESS_STEP_BYTES)
        yield slice
        bytes += slice.length
        onProgress?.({ bytes })
      }
    }
  }

  async function storeLeaf(entry: TreeEntry): Promise<Child> {
    if (entry.type === 'file') return storeFile(writer, counted(entry.content))
    if (entry.type !== 'symlink') {
      throw new InvalidInputError(`The type of ${quote(entry.path)} must be "file", "folder" or "symlink".`)
    }
    const fault = faultInTarget(entry.target)
    if (fault !== undefined)
      throw new InvalidInputError(`Cannot store the link ${quote(entry.path)}: its target ${fault}.`)
    return storeSymlink(writer, entry.target)
  }

  for await (const entry of entries) {
    const names = namesToStore(entry.path)
    const name = entry.type === 'folder' ? undefined : names.pop()
    const isLoneRoot = entry.type !== 'folder' && name === undefined
    if (loneRoot !== undefined || (isLoneRoot && count > 0)) {
      throw new InvalidInputError('A file or link with an empty path is the whole tree, so it must be the only entry.')
    }
    count++
    await tree.enter(names)
    if (isLoneRoot) loneRoot = await storeLeaf(entry)
    if (name !== undefined) {
      tree.checkFree(name)
      tree.add(name, await storeLeaf(entry))
    }
  }
  return loneRoot ?? tree.finish()
}

function piecesOf(content: FileContent): Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string> {
  if (typeof content === 'string' || content instanceof Uint8Array) return [content]
  if (content instanceof ArrayBuffer) return [new Uint8Array(content)]
  if (content instanceof Blob) return readToEnd(content.stream())
  if (content instanceof ReadableStream) return readToEnd(content)
  if (Symbol.asyncIterator in Object(content) || Symbol.iterator in Object(content)) return content
  throw new InvalidInputError("A file's content must be bytes, a string, a Blob or a stream.")
}

/** Not every browser can iterate over a `ReadableStream`. */
async function* readToEnd(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = stream.getReader()
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value
  } finally {
    await reader.cancel()
  }
}
