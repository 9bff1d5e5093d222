import { pipe } from 'it-pipe'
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
  async function* counted(source: AsyncIterable<Block>): AsyncGenerator<Block> {
    for await (const block of source) {
      count++
      yield block
    }
  }
  const checked = (source: AsyncIterable<Block>): AsyncIterable<Block> => (partial ? source : whole(roots, source))
  await files.addBlocks(roots[0], pipe(blocks, checked, counted), options)
  return { roots: roots.map(String), blocks: count }
}

/**
 * Passes the blocks on, and fails at the end if one that they link to was not among them. The ring may have that block
 * under another pin, but it would go when that pin ends. So only the CAR's own blocks count.
 */
async function* whole(roots: CID[], blocks: AsyncIterable<Block>): AsyncGenerator<Block> {
  const seen = new Set<number>()
  const missing = new Map<number, string>()
  function want(cid: CID): void {
    if (cid.multihash.code === 0) linksOf({ cid, bytes: cid.multihash.digest }).forEach(want)
    else if (!seen.has(fingerprintOf(cid))) missing.set(fingerprintOf(cid), cid.toString())
  }

  roots.forEach(want)
  for await (const block of blocks) {
    // The block is stored, and so checked against its hash, before its links are read. Otherwise a damaged block would
    // be reported as a bad link.
    yield block
    seen.add(fingerprintOf(block.cid))
    missing.delete(fingerprintOf(block.cid))
    linksOf(block).forEach(want)
    if (seen.size + missing.size > MAX_IMPORTED_BLOCKS)
      throw new TooLargeError(
        `Only a CAR of up to ${MAX_IMPORTED_BLOCKS} blocks can be checked. The option "partial" skips the check.`,
      )
  }
  const [first] = missing.values()
  if (first !== undefined)
    throw new InvalidInputError(
      `The CAR lacks ${missing.size} of the blocks that it links to, such as ${first}. If that is meant, add the option "partial".`,
    )
}

/** The first 7 bytes of a CID's hash. Two blocks hardly ever share them by accident, and they take far less memory. */
function fingerprintOf({ multihash }: CID): number {
  return multihash.digest.subarray(0, 7).reduce((mark, byte) => mark * 256 + byte, 0)
}
