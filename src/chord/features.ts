import { supports } from '../ring/versions.ts'
import type { Ring } from './routing.ts'

/**
 * Whether a feature may be used. A silent member counts like any other, and one that has been written off does not.
 * A node that is cut off cannot know who else has joined.
 */
export async function everyMemberHas(ring: Pick<Ring, 'members' | 'cutOff'>, feature: string): Promise<boolean> {
  const members = await ring.members()
  return !ring.cutOff && members.every((member) => supports(member, feature))
}
