import * as dagPb from '@ipld/dag-pb'
import { UnixFS } from 'ipfs-unixfs'
import { fixedSize } from 'ipfs-unixfs-importer/chunker'
import * as raw from 'multiformats/codecs/raw'
import { concat } from 'uint8arrays/concat'
import { InvalidInputError } from '../errors.ts'
import type { FileContent } from './api.ts'
import type { BlockWriter } from './block-writer.ts'
import { storeIndexes } from './file-index.ts'
import type { Child } from './folder-builder.ts'

/** The size at which the unixfs-v1-2025 profile cuts files. */
const CHUNK_BYTES = 1024 * 1024
const encoder = new TextEncoder()

/** `onTaken` hears the length of each piece once it has been dealt with. */
export async function storeFile(
  writer: BlockWriter,
  content: FileContent,
  onTaken: (bytes: number) => void,
): Promise<Child> {
  const pieces = slicesOf(content, writer.signal, onTaken)
  const start: Uint8Array[] = []
  try {
    for (let length = 0; length <= CHUNK_BYTES;) {
      const next = await pieces.next()
      // A file of one chunk is just a raw block.
      if (next.done === true) return { cid: await writer.store(raw.code, joined(start, length)), size: BigInt(length) }
      start.push(next.value)
      length += next.value.length
    }
    return await importChunks(writer, resumed(start, pieces))
  } finally {
    await pieces.return(undefined)
  }
}

export async function storeSymlink(writer: BlockWriter, target: string): Promise<Child> {
  const block = dagPb.encode({
    Data: new UnixFS({ type: 'symlink', data: encoder.encode(target) }).marshal(),
    Links: [],
  })
  return { cid: await writer.store(dagPb.code, block), size: BigInt(block.length) }
}

/** The importer's chunker cuts the file. The writer names each block, as it may have to encrypt it first. */
function importChunks(writer: BlockWriter, content: AsyncIterable<Uint8Array>): Promise<Child> {
  async function* leaves(): AsyncGenerator<Child> {
    for await (const block of fixedSize({ chunkSize: CHUNK_BYTES })(content)) {
      yield { cid: await writer.store(raw.code, block), size: BigInt(block.length) }
    }
  }
  return storeIndexes(writer, leaves())
}

function joined(pieces: Uint8Array[], length: number): Uint8Array {
  return pieces.length === 1 && pieces[0] !== undefined ? pieces[0] : concat(pieces, length)
}

async function* resumed(start: Uint8Array[], rest: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  yield* start.splice(0)
  yield* rest
}

/** No slice is larger than a chunk, so that progress moves even when the content is one large buffer. */
async function* slicesOf(
  content: FileContent,
  signal: AbortSignal,
  onTaken: (bytes: number) => void,
): AsyncGenerator<Uint8Array> {
  for await (const piece of piecesOf(content)) {
    signal.throwIfAborted()
    const bytes = typeof piece === 'string' ? encoder.encode(piece) : piece
    if (!(bytes instanceof Uint8Array)) throw new InvalidInputError('A stream must give Uint8Arrays or strings.')
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
      const slice = bytes.length <= CHUNK_BYTES ? bytes : bytes.subarray(start, start + CHUNK_BYTES)
      yield slice
      onTaken(slice.length)
    }
  }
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
