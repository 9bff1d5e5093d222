import type { CID } from 'multiformats/cid'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import type { AddOptions, Block, Files } from '../index.ts'
import { readCar } from './format.ts'
import { MAX_IMPORTED_BLOCKS } from './limits.ts'
import { linksOf } from './links.ts'

/** Stores a CAR's blocks under one pin, which is on its first root. Unless `partial`, it has to have all that it links to. */
export async function importCar(
  files: Files,
  chunks: AsyncIterable<Uint8Array>,
  { partial, ...options }: AddOptions & { partial: boolean },
): Promise<{ roots: string[]; blocks: number }> {
  const { roots, blocks } = await readCar(chunks)
  if (roots[0] === undefined) throw new InvalidInputError('The CAR names no root, so there is nothing to put a pin on.')
  let count = 0
  async function* counted(): AsyncGenerator<Block> {
    for await (const block of partial ? blocks : whole(roots, blocks)) {
      count++
      yield block
    }
  }
  await files.addBlocks(roots[0], counted(), options)
  return { roots: roots.map(String), blocks: count }
}

/** A block that the ring has from elsewhere does not count, as this pin would not keep it. */
async function* whole(roots: CID[], blocks: AsyncIterable<Block>): AsyncGenerator<Block> {
  const seen = new Set<number>()
  const missing = new Map<number, string>()
  function want(cid: CID): void {
    if (cid.multihash.code === 0) linksOf({ cid, bytes: cid.multihash.digest }).forEach(want)
    else if (!seen.has(markOf(cid))) missing.set(markOf(cid), cid.toString())
  }

  roots.forEach(want)
  for await (const block of blocks) {
    // It comes first, so that damage is called by its name and not taken for a bad link.
    yield block
    seen.add(markOf(block.cid))
    missing.delete(markOf(block.cid))
    linksOf(block).forEach(want)
    if (seen.size + missing.size > MAX_IMPORTED_BLOCKS)
      throw new TooLargeError(
        `Only a CAR of up to ${MAX_IMPORTED_BLOCKS} blocks can be checked. --partial skips the check.`,
      )
  }
  const [first] = missing.values()
  if (first !== undefined)
    throw new InvalidInputError(
      `The CAR lacks ${missing.size} of the blocks that it links to, such as ${first}. If that is meant, add --partial.`,
    )
}

/** Enough of its hash to tell it from the others by accident, in far less memory. */
function markOf({ multihash }: CID): number {
  return multihash.digest.subarray(0, 7).reduce((mark, byte) => mark * 256 + byte, 0)
}
