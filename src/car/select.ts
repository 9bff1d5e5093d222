import * as dagPb from '@ipld/dag-pb'
import { UnixFS } from 'ipfs-unixfs'
import type { CID } from 'multiformats/cid'
import { TooLargeError } from '../errors.ts'
import type { Block, Blocks } from '../index.ts'
import { EXPORT_WINDOW, MAX_PENDING_LINKS, REMEMBERED_BLOCKS } from './limits.ts'
import { linksOf } from './links.ts'

/** A block, and what is wanted under it: everything, nothing, the shards of a folder, or a file's bytes up to `end`. */
export interface Selection {
  cid: CID
  under: 'all' | 'block' | 'shards' | { start: number; end: number }
}

/** Gives the selected blocks depth first, and fetches ahead. Each comes once, unless `repeats` is set. */
export async function* selectedBlocks(
  blocks: Pick<Blocks, 'get'>,
  selections: Selection[],
  { repeats = false, signal }: { repeats?: boolean; signal: AbortSignal },
): AsyncGenerator<Block> {
  const pending = selections.toReversed()
  const fetches = new Map<Selection, Promise<Uint8Array>>()
  /** For each block that has been given, whether all that is under it has been too. */
  const given = new Map<string, boolean>()

  function fetch(selection: Selection): Promise<Uint8Array> {
    const fetching = fetches.get(selection) ?? blocks.get(selection.cid, { signal })
    fetching.catch(() => {})
    fetches.set(selection, fetching)
    return fetching
  }

  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const { cid, under } = next
    const name = Buffer.from(cid.bytes).toString('latin1')
    const fetching = given.get(name) === true ? undefined : fetch(next)
    fetches.delete(next)
    if (fetching === undefined) continue
    for (const ahead of pending.slice(-EXPORT_WINDOW.next).reverse())
      if (fetches.size < EXPORT_WINDOW.blocks) void fetch(ahead)

    const block = { cid, bytes: await fetching }
    // An inline block is all in its CID.
    if (!given.has(name) && cid.multihash.code !== 0) yield block
    if (!repeats && given.size < REMEMBERED_BLOCKS) given.set(name, under === 'all')
    for (const child of childrenOf(block, under).reverse()) pending.push(child)
    if (pending.length > MAX_PENDING_LINKS)
      throw new TooLargeError(`The tree has over ${MAX_PENDING_LINKS} links open at once, which is the limit.`)
  }
}

function childrenOf(block: Block, under: Selection['under']): Selection[] {
  if (under === 'all') return linksOf(block).map((cid) => ({ cid, under }))
  if (under === 'block' || block.cid.code !== dagPb.code) return []
  const { Data = new Uint8Array(), Links } = dagPb.decode(block.bytes)
  const header = UnixFS.unmarshal(Data)
  if (under === 'shards') {
    // A link to another shard has its slot for a name, and nothing after that.
    const digits = header.fanout === undefined ? -1 : (header.fanout - 1n).toString(16).length
    return Links.filter(({ Name }) => Name?.length === digits).map(({ Hash }) => ({ cid: Hash, under }))
  }
  let offset = header.data?.length ?? 0
  return Links.flatMap(({ Hash }, index) => {
    const size = Number(header.blockSizes[index] ?? 0)
    const range = { start: under.start - offset, end: under.end - offset }
    offset += size
    return size > 0 && range.end > 0 && range.start < size ? [{ cid: Hash, under: range }] : []
  })
}
