// How a testnet tells that repair has finished. Each function here says what is still going on, in words for the error
// of a wait that runs out, or gives `undefined` if nothing is.

import type { MemberInfo } from '../operate/api.ts'
import { counted } from '../words.ts'
import type { RingstoreNode } from './api.ts'

/** What a testnet knows of its ring, and the nodes do not. */
export interface Circumstances {
  /** Some member is stopped, or beyond a partition. */
  someAway: boolean
  /** The repair delay is short enough to wait for. */
  awaitsRepairDelay: boolean
}

/** For a new ring, which has no data to repair. */
export async function stillJoining(members: RingstoreNode[]): Promise<string | undefined> {
  for (const member of members) {
    const status = await member.status()
    if (status.members !== members.length)
      return `${status.peerId} counts ${counted(status.members, 'live member')}, and can reach ${members.length}`
    if (status.phase !== 'settled') return `${status.peerId} is ${status.phase}`
    if (status.regrouping) return `${status.peerId} is handing on its part in transactions`
  }
  return undefined
}

/** For members that can all reach each other, and no other. */
export async function stillRepairing(
  members: RingstoreNode[],
  { someAway, awaitsRepairDelay }: Circumstances,
): Promise<string | undefined> {
  const reachable = new Set(members.map(({ libp2p }) => libp2p.peerId.toString()))
  // Each member gives up on an absent host in its own time, and calls itself in sync until then. So each is asked.
  const views: MemberInfo[][] = []
  for (const member of someAway ? members : members.slice(0, 1)) {
    const hosts = (await member.survey()).members
    const misjudged = hosts.find(({ peerId, report }) => reachable.has(peerId) !== (report !== undefined))
    if (misjudged !== undefined) return `${misjudged.peerId} does not answer ${member.libp2p.peerId.toString()}`
    views.push(hosts)
  }

  const statuses = await Promise.all(members.map((member) => member.status()))
  const miscounting = statuses.find((status) => status.members !== members.length)
  if (miscounting !== undefined)
    return `${miscounting.peerId} counts ${counted(miscounting.members, 'live member')}, and can reach ${members.length}`
  // Without a majority, hosts never give up on the others, and so have nothing to repair.
  if (statuses.some(({ cutOff }) => cutOff)) return undefined

  const silent = views.flat().find(({ state }) => state === 'silent')
  if (silent !== undefined)
    return awaitsRepairDelay ? `the ring has not given up on ${silent.peerId}` : stillJoining(members)
  return stillCopying(views.at(-1)!.filter(({ report }) => report !== undefined))
}

function stillCopying(hosts: MemberInfo[]): string | undefined {
  // A full host never fetches what it lacks, nor takes what others have for it, so neither is waited for.
  const allHaveRoom = !hosts.some(({ full }) => full)
  for (const { peerId, state, report } of hosts.filter(({ full }) => !full)) {
    const { synced, missingEntries, surplusEntries } = report!
    if (state !== 'settled') return `${peerId} is ${state}`
    if (!synced) return `${peerId} is comparing what it holds with the others`
    if (missingEntries > 0) return `${peerId} lacks ${counted(missingEntries, 'copy', 'copies')}`
    if (allHaveRoom && surplusEntries > 0)
      return `${peerId} has ${counted(surplusEntries, 'copy', 'copies')} to hand over`
  }
  return undefined
}
