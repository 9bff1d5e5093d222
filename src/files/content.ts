import * as dagPb from '@ipld/dag-pb'
import { UnixFS } from 'ipfs-unixfs'
import { pipe } from 'it-pipe'
import * as raw from 'multiformats/codecs/raw'
import { allocUnsafe } from 'uint8arrays/alloc'
import { InvalidInputError } from '../errors.ts'
import type { FileContent } from './api.ts'
import type { BlockWriter } from './block-writer.ts'
import { storeIndexes } from './file-index.ts'
import type { Child } from './folder-builder.ts'

/** The size at which the unixfs-v1-2025 profile cuts files. */
const CHUNK_BYTES = 1024 * 1024
const NOTHING = new Uint8Array(0)
const encoder = new TextEncoder()

/** `onTaken` hears the length of each piece once it has been dealt with. */
export async function storeFile(
  writer: BlockWriter,
  content: FileContent,
  onTaken: (bytes: number) => void,
): Promise<Child> {
  return pipe(
    chunksOf(content, writer.signal, onTaken),
    (chunks) => storeChunks(writer, chunks),
    (leaves) => storeIndexes(writer, leaves),
  )
}

async function* storeChunks(writer: BlockWriter, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Child> {
  for await (const chunk of chunks) yield { cid: await writer.store(raw.code, chunk), size: BigInt(chunk.length) }
}

export async function storeSymlink(writer: BlockWriter, target: string): Promise<Child> {
  const block = dagPb.encode({
    Data: new UnixFS({ type: 'symlink', data: encoder.encode(target) }).marshal(),
    Links: [],
  })
  return { cid: await writer.store(dagPb.code, block), size: BigInt(block.length) }
}

/**
 * Cuts content into chunks, of which there is at least one. Each piece is copied before the next is asked for, since a
 * source often fills one buffer again and again.
 */
async function* chunksOf(
  content: FileContent,
  signal: AbortSignal,
  onTaken: (bytes: number) => void,
): AsyncGenerator<Uint8Array> {
  let chunk: Uint8Array = NOTHING
  let [filled, totalBytes] = [0, 0]
  for await (const piece of piecesOf(content)) {
    signal.throwIfAborted()
    const bytes = bytesOf(piece)
    for (let start = 0; start < bytes.length;) {
      const slice = bytes.subarray(start, (start += CHUNK_BYTES - filled))
      if (filled + slice.length > chunk.length) {
        // Most files are small and come in one piece, so a whole chunk is allocated only once a second piece arrives.
        const larger = allocUnsafe(totalBytes === 0 ? slice.length : CHUNK_BYTES)
        larger.set(chunk)
        chunk = larger
      }
      chunk.set(slice, filled)
      filled += slice.length
      totalBytes += slice.length
      if (filled === CHUNK_BYTES) {
        yield chunk
        ;[chunk, filled] = [NOTHING, 0]
      }
      onTaken(slice.length)
    }
  }
  if (filled > 0 || totalBytes === 0) yield chunk.subarray(0, filled)
}

export function bytesOf(piece: Uint8Array | string): Uint8Array {
  const bytes = typeof piece === 'string' ? encoder.encode(piece) : piece
  if (!(bytes instanceof Uint8Array)) throw new InvalidInputError('A stream must give Uint8Arrays or strings.')
  return bytes
}

export function piecesOf(content: FileContent): Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string> {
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
