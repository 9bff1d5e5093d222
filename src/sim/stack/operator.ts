// What an operator is told of the ring's losses. Every health report is made from these lists.
import { RECOVERED } from '../../dhash/custody/loss-list.ts'
import type { LossEntry } from '../../dhash/pb/custody.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'

function lossesOn({ process }: Machine): LossEntry[] {
  return process!.replicator!.custody.book.list.entries()
}

/** The ids of the losses that a push on this machine would hear of, from the hosts that it can reach. */
export function lossesHeardOn(world: World, { host }: Machine): string[] {
  const reached = world.members().filter((member) => !world.network.blocked(host, member.host))
  return [...new Set(reached.flatMap(lossesOn).map(({ id }) => id))].sort()
}

/** With `loss`, the running hosts that list a loss, open or acknowledged. Without it, those that list none. */
export function hostsReporting(world: World, loss: boolean): string[] {
  const reports = (machine: Machine): boolean => lossesOn(machine).some(({ state }) => state !== RECOVERED)
  return world.members().flatMap((machine) => (reports(machine) === loss ? [machine.host] : []))
}
