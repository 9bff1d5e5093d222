import type { Trail } from '../trail.ts'
import { findOwner } from './greedy.ts'
import type { Claim, Neighbour, Territory } from './territory.ts'
import { union, volumeOf, without, type Zone } from './zones.ts'

/** One missed heartbeat may be a lost message. */
export const MISSES_WHEN_DEAD = 2
/** How many rounds a host leaves a dead one's zones to a smaller neighbour, which may not know of them. */
const DEFERRING_ROUNDS = 3

/** Of a dead host's live neighbours, the one with the least volume takes its zones. */
export async function takeOver(territory: Territory, dead: Neighbour, trail: Trail): Promise<void> {
  const { torus, neighbours } = territory
  const { host } = dead.member
  const others = await territory.greetAll(dead.neighbours)
  const vacant = (): Zone[] => {
    const live = [territory.own, ...others, ...[...neighbours.values()].filter(({ misses }) => misses === 0)]
    return without(
      dead.zones,
      live.flatMap(({ zones }) => zones),
    )
  }
  const outranked = others.some((other) => torus.touch(other.zones, vacant()) && isSmaller(other, territory.own))
  if (outranked && dead.misses < MISSES_WHEN_DEAD + DEFERRING_ROUNDS) return

  // When hosts die side by side, the one that took over may be a stranger to all those asked.
  for (const zone of vacant()) {
    const found = await findOwner(trail, territory.own.member, { point: torus.centreOf(zone), copy: '' }, [host])
    if (found !== undefined) others.push(...(await territory.greetAll([{ member: found.owner }])))
  }
  // It has answered after all.
  if (neighbours.get(host) !== dead) return
  neighbours.delete(host)
  const zones = vacant()
  if (zones.length === 0) return
  territory.change(union(territory.own.zones, zones), [...dead.neighbours, ...others])
  await territory.greetAll(neighbours.values())
}

/**
 * What this host has to give up to another that claims the same, as after two takeovers of one zone or the return of a
 * host that was taken for dead. The smaller zone stands, and between equal ones the lower name.
 */
export function disputed(own: Claim, other: Claim): Zone[] {
  return other.zones.filter((theirs) =>
    own.zones.some((ours) => (theirs === ours ? other.member.host < own.member.host : theirs.startsWith(ours))),
  )
}

function isSmaller(a: Claim, b: Claim): boolean {
  const difference = volumeOf(a.zones) - volumeOf(b.zones)
  return difference === 0 ? a.member.host < b.member.host : difference < 0
}
