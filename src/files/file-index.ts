import * as dagPb from '@ipld/dag-pb'
import { UnixFS } from 'ipfs-unixfs'
import type { InProgressImportResult } from 'ipfs-unixfs-importer'
import { balanced } from 'ipfs-unixfs-importer/layout'
import * as varint from 'uint8-varint'
import { concat } from 'uint8arrays/concat'
import type { BlockWriter } from './block-writer.ts'
import type { Child } from './folder-builder.ts'

/** The unixfs-v1-2025 profile fixes this. */
const LINKS_PER_INDEX = 1024

// The protobuf tags of a UnixFS header's fields, and the type that means a file.
const TYPE_TAG = 0x08
const FILE_SIZE_TAG = 0x18
const PART_SIZE_TAG = 0x20
const FILE_TYPE = 2

/**
 * The importer's layout for a file, but with the index blocks encoded here. The importer's encoder
 * (protons-runtime 7) garbles sizes from 2^31 up to 2^32, which would make every file of 2 to 4 GiB unreadable.
 */
export function storeIndexes(writer: BlockWriter, leaves: AsyncIterable<Child>): Promise<Child> {
  let indexes = 0
  return balanced({ maxChildrenPerNode: LINKS_PER_INDEX })(leaves, async (parts) => {
    // A file of one chunk is just a raw block.
    return ++indexes === 1 && parts.length === 1 ? parts[0]! : storeIndex(writer, parts)
  })
}

/** A leaf or an index block, as its parent links to it. */
export type IndexedPart = InProgressImportResult & { name?: string }

export async function storeIndex(writer: BlockWriter, parts: IndexedPart[]): Promise<IndexedPart> {
  const unixfs = new UnixFS({ type: 'file', blockSizes: parts.map((part) => part.unixfs?.fileSize() ?? part.size) })
  const header = concat([
    field(TYPE_TAG, FILE_TYPE),
    field(FILE_SIZE_TAG, unixfs.fileSize()),
    ...unixfs.blockSizes.map((size) => field(PART_SIZE_TAG, size)),
  ])
  const links = parts.map(({ cid, size, name = '' }) => ({ Name: name, Hash: cid, Tsize: Number(size) }))
  const block = dagPb.encode({ Data: header, Links: links })
  const size = parts.reduce((total, part) => total + part.size, BigInt(block.length))
  return { cid: await writer.store(dagPb.code, block), size, unixfs }
}

function field(tag: number, value: number | bigint): Uint8Array {
  return Uint8Array.of(tag, ...varint.encode(Number(value)))
}
