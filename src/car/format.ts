import { createWriter, headerLength } from '@ipld/car/buffer-writer'
import { asyncIterableReader, createDecoder } from '@ipld/car/decoder'
import type { CID } from 'multiformats/cid'
import * as varint from 'uint8-varint'
import { InvalidInputError, messageOf } from '../errors.ts'
import type { Block } from '../index.ts'
import { MAX_BLOCK_BYTES } from '../limits.ts'

/** A CAR of version 1. Its header waits for the first block, so that a root that is not there gives no bytes at all. */
export async function* writeCar(root: CID, blocks: AsyncIterable<Block>): AsyncGenerator<Uint8Array> {
  const roots = [root]
  const header = [createWriter(new ArrayBuffer(headerLength({ roots })), { roots }).close()]
  for await (const { cid, bytes } of blocks) {
    yield Buffer.concat([...header.splice(0), varint.encode(cid.bytes.length + bytes.length), cid.bytes])
    yield bytes
  }
  yield* header
}

/** Reads a CAR of version 1 or 2. It does not check the blocks. */
export async function readCar(
  chunks: AsyncIterable<Uint8Array>,
): Promise<{ roots: CID[]; blocks: AsyncIterable<Block> }> {
  const source = asyncIterableReader(chunks)
  // The library would gather as many bytes as any length in the file asks for.
  const decoder = createDecoder({
    upTo: (length) => source.upTo(length),
    exactly: (length, seek) => source.exactly(bounded(length), seek),
    seek: (length) => source.seek(bounded(length)),
    get pos() {
      return source.pos
    },
  })
  async function* blocks(): AsyncGenerator<Block> {
    try {
      yield* decoder.blocks()
    } catch (error) {
      refuse(error)
    }
  }
  return { roots: (await decoder.header().catch(refuse)).roots, blocks: blocks() }
}

function bounded(length: number): number {
  if (length >= 0 && length <= MAX_BLOCK_BYTES) return length
  throw new Error(`a section has ${length} bytes, and a block may have ${MAX_BLOCK_BYTES}`)
}

function refuse(error: unknown): never {
  throw new InvalidInputError(`The input is not a whole CAR file: ${messageOf(error)}.`)
}
