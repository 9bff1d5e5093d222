import type { Arc } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import { supports } from '../../ring/versions.ts'
import { idOf, keyFromBytes } from '../entry.ts'
import type { HostParts } from '../host/parts.ts'
import type { Item } from '../pb/dhash.ts'
import { eachPage } from './reconcile.ts'

/**
 * A joiner settles once the hosts that it pushed out of a scope have handed everything on. They never can hand on an
 * entry of a kind that some holder does not know, because that holder never confirms it. This says whether only such
 * entries are left on a host, so that the joiner may settle without making any "not found" untrue:
 *
 * - If the joiner does not know the kind either, it answers every read of it with an error, which is never a "no".
 * - If it does, it takes a copy, so the scope has as many copies as it had with the other host in it.
 */
export function onlyStuckEntriesOn(parts: HostParts, other: Member, arc: Arc): Promise<boolean> {
  const { ring, placement, kinds, fetcher } = parts
  const isStuck = (item: Item): boolean => {
    const key = keyFromBytes(item.key)
    const { feature } = kinds.of(key)
    return (
      feature !== undefined &&
      placement.actingHolders(ring.successors(idOf(key))).some((one) => !supports(one, feature))
    )
  }
  return eachPage(parts, other, arc, async (items) => {
    const known = items.filter(({ key }) => kinds.knows(keyFromBytes(key)))
    if (!known.every(isStuck)) return false
    return (await fetcher.obtain(other, known, { wanted: () => true, offered: false })).every(Boolean)
  })
}
