// What hosts of different versions can do together. protocols/versions.md has the rules.
import type { Member } from './member.ts'

/** The version of the wire protocol. Nodes of different protocols cannot talk at all, so it is raised only as a last resort. */
export const PROTOCOL = 2

/**
 * What this version supports beyond its protocol. Anything that an older member would get wrong, such as a new kind of
 * entry or a new phase, takes a name here, and is used only once `everyMemberHas` it. A name is never taken out.
 */
export const FEATURES: readonly string[] = []

/** They take at most 2 KiB of a member record. */
export const MAX_FEATURES = 64

/** Names from other hosts are shown on terminals. */
export function isFeatureName(name: string): boolean {
  return /^[a-z0-9-]{1,30}$/.test(name)
}

export function supports({ features = [] }: Pick<Member, 'features'>, feature: string): boolean {
  return features.includes(feature)
}
