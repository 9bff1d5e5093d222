import type { CID } from 'multiformats/cid'
import { raceSignal } from 'race-signal'
import { isInline, parseCid, ringIdOf } from '../blocks/cid.ts'
import { InvalidInputError } from '../errors.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { AddOptions, Block, TreeEntry } from './api.ts'
import { BlockWriter, type BlockSink } from './block-writer.ts'
import { storeFile, storeSymlink } from './content.ts'
import { storeIndexes } from './file-index.ts'
import type { Child } from './folder-builder.ts'
import { faultInTarget, namesToStore, quote } from './path.ts'
import { TreeBuilder } from './tree-builder.ts'

type Entries = Iterable<TreeEntry> | AsyncIterable<TreeEntry>

export interface FilePart {
  cid: CID
  sizeBytes: number
}

export function addTree(blocks: BlockSink, entries: Entries, options: AddOptions = {}): Promise<CID> {
  return writing(blocks, options, (writer) => storeTree(writer, entries, options))
}

export function addBlocks(
  blocks: BlockSink,
  root: CID | string,
  given: Iterable<Block> | AsyncIterable<Block>,
  options: AddOptions = {},
): Promise<CID> {
  const result = { cid: parseCid(root).toV1() }
  return writing(blocks, options, async (writer) => {
    let taken = 0
    for await (const { cid, bytes } of given) {
      if (isInline(cid)) continue
      if (toHex(sha256(bytes)) !== ringIdOf(cid))
        throw new InvalidInputError(`The bytes given for the block ${cid.toString()} do not match its hash.`)
      await writer.store(cid.code, new Uint8Array(bytes))
      options.onProgress?.({ bytes: (taken += bytes.length) })
    }
    return result
  })
}

export function join(blocks: BlockSink, parts: FilePart[], options: AddOptions): Promise<CID> {
  async function* children(): AsyncGenerator<Child> {
    for (const { cid, sizeBytes } of parts) yield { cid, size: BigInt(sizeBytes) }
  }
  return writing(blocks, options, (writer) => storeIndexes(writer, children()))
}

/** Runs `store`, and waits for all the blocks that it has handed to the writer. */
export async function writing(
  blocks: BlockSink,
  options: AddOptions,
  store: (writer: BlockWriter) => Promise<{ cid: CID }>,
): Promise<CID> {
  options.signal?.throwIfAborted()
  const writer = new BlockWriter(blocks, options)
  try {
    // The race ends the call even while the source is stalled.
    const { cid } = await raceSignal(store(writer), writer.signal)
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

  function onTaken(length: number): void {
    bytes += length
    onProgress?.({ bytes })
  }

  async function storeLeaf(entry: TreeEntry): Promise<Child> {
    if (entry.type === 'file') return storeFile(writer, entry.content, onTaken)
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
      await tree.add(name, await storeLeaf(entry))
    }
  }
  return loneRoot ?? tree.finish()
}
