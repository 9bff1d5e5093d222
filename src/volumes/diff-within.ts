// Compares two states of a volume at some paths only, and reads no chunk of rows that is elsewhere or that both share.

import { compare } from 'uint8arrays/compare'
import type { Chunks, Link } from '../tables/chunks.ts'
import { diff, type Difference } from '../tables/diff.ts'
import { Tree, type KeyRange } from '../tables/tree.ts'
import { NOTHING } from './item.ts'

/** Like `diff`, for the keys in any of the ranges. */
export async function* diffWithin(
  ranges: KeyRange[],
  before: Tree,
  after: Tree,
  onLost?: Parameters<typeof diff>[2],
): AsyncGenerator<Difference> {
  const clipped = async ({ chunks, top }: Tree): Promise<Tree> =>
    new Tree(chunks, top && (await clip(chunks, top, ranges)))
  for await (const difference of diff(...(await Promise.all([clipped(before), clipped(after)])), onLost)) {
    const { key } = difference
    if (ranges.some((range) => reaches(range, key, key))) yield difference
  }
}

/**
 * A link to a copy, in memory, of the part of a tree that reaches into the ranges. Leaves are not opened, and keep their
 * ids, so that a comparison can pass over those that two trees share.
 */
async function clip(chunks: Chunks, link: Link, ranges: KeyRange[]): Promise<Link | undefined> {
  const { key, last, height } = link
  if (!ranges.some((range) => reaches(range, key, last))) return undefined
  if (height === 0 || ranges.some((range) => reaches(range, key, key) && reaches(range, last, last))) return link
  const chunk = await chunks.loadUnlessLost(link)
  if (chunk === undefined) return link
  const children = await Promise.all(chunk.children.map((child) => clip(chunks, child, ranges)))
  return { ...link, id: NOTHING, unwritten: { rows: [], children: children.filter((child) => child !== undefined) } }
}

function reaches({ gte, lt }: KeyRange, first: Uint8Array, last: Uint8Array): boolean {
  return (gte === undefined || compare(last, gte) >= 0) && (lt === undefined || compare(first, lt) < 0)
}
