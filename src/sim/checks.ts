import { gapsOf } from '../chord/neighbourhood.ts'
import type { Known } from '../chord/member-table.ts'
import { idOf } from '../dhash/entry.ts'
import { Placement } from '../dhash/placement.ts'
import { OPEN_LOSS } from '../dhash/client/rests-on.ts'
import { CLOCKWISE } from '../ring/circle.ts'
import { toHex } from '../ring/hash.ts'
import type { World } from './world.ts'

function describe(list: readonly Known[]): string {
  return list.map(({ member, standing }) => `${member.host}#${member.number} ${standing}`).join(', ')
}

/** What keeps the running hosts from being one ordered ring of settled members, if anything does. */
function ringFault(world: World): string | undefined {
  const waiting = world.machines.find(({ process }) => process?.serving === false)
  if (waiting !== undefined) return `${waiting.host} has not joined`
  const truth = world.truth()
  for (const { host, process } of world.members()) {
    const { self, view } = process!.chord
    if (self!.phase !== 'settled') return `${host} is still ${self!.phase}`
    for (const { id, direction } of gapsOf(self!.positions)) {
      const [has, wanted] = [describe(view.table.list(id, direction)), describe(truth.list(id, direction))]
      if (has !== wanted) return `${host} has the list [${has}], and the ring has [${wanted}]`
    }
  }
  return undefined
}

/** An entry that is not on exactly its holders, or that they do not agree on, if there is one. */
async function copiesFault(world: World): Promise<string | undefined> {
  const truth = world.truth()
  const placement = new Placement(world.settings.replicas, () => 'live')
  const engines = new Map(world.machines.map(({ host, platter }) => [host, platter.engine]))
  for (const [key, { on }] of world.ledger.entries()) {
    if (on.size === 0) continue
    const holders = placement
      .holders(truth.list(idOf(key), CLOCKWISE).map(({ member }) => member))
      .map(({ host }) => host)
    if (holders.length !== on.size || holders.some((host) => !on.has(host))) {
      return `${key.slice(0, 8)} is on [${[...on].join(', ')}], and its holders are [${holders.join(', ')}]`
    }
    const digests = await Promise.all(holders.map(async (host) => toHex((await engines.get(host)!.head(key))!.digest)))
    if (new Set(digests).size > 1) return `the holders of ${key.slice(0, 8)} disagree`
  }
  return undefined
}

/** Runs until every check passes, and reports a violation if one does not in time. Returns how long that took. */
export async function converge(
  world: World,
  withinMs: number,
  stepMs: number,
  otherFault?: () => string | undefined,
): Promise<number> {
  const { timeline } = world
  const startedAt = timeline.now()
  const fault = async (): Promise<string | undefined> => otherFault?.() ?? ringFault(world) ?? copiesFault(world)
  const sound = async (): Promise<boolean> => (await fault()) === undefined
  if (!(await timeline.until(sound, withinMs, stepMs))) world.violate(`the ring has not converged: ${await fault()}`)
  return timeline.now() - startedAt
}

/** What an operator has to do when too many have died for a majority to write them off, or with the only copies. */
export function forgetTheDead(world: World): void {
  const dead = new Set(world.machines.filter(({ retired }) => retired).map(({ host }) => host))
  for (const { process } of world.members()) {
    const { chord, replicator } = process!
    const awaited = replicator?.custody.allRestOn().some((host) => dead.has(host)) === true
    if (chord.cutOff || awaited) chord.forget(chord.missing().filter((host) => dead.has(host))).catch(world.onError)
  }
}

/** What an operator has to do when the only copies were on wiped disks. It waits until every host that can be is back. */
export function acknowledgeWipes(world: World): void {
  const custodies = world.members().flatMap(({ process }) => process!.replicator?.custody ?? [])
  const waiting = custodies.find(
    (custody) => custody.allRestOn().includes(OPEN_LOSS) && custody.book.list.open().length > 0,
  )
  if (waiting !== undefined && ringFault(world) === undefined) waiting.book.acknowledge().catch(world.onError)
}
