// The check that a ring heals once its faults end, and the steps that an operator takes when it cannot heal alone.

import type { MemberRow } from '../chord/member-table.ts'
import { gapsOf } from '../chord/neighbourhood.ts'
import { OPEN_LOSS } from '../dhash/client/must-hear.ts'
import { idOf } from '../dhash/entry.ts'
import { FixedPlacement } from '../dhash/fixed-placement.ts'
import { CLOCKWISE } from '../ring/circle.ts'
import { toHex } from '../ring/hash.ts'
import type { World } from './world.ts'

function describe(list: readonly MemberRow[]): string {
  return list.map(({ member, standing }) => `${member.host}#${member.number} ${standing}`).join(', ')
}

/**
 * Tests the promise that the hosts end as one ordered ring: every running machine has joined, every member has settled,
 * and its successor and predecessor lists match the true ring. Describes the first problem, if there is one.
 */
function ringProblem(world: World): string | undefined {
  const waiting = world.machines.find(({ process }) => process?.serving === false)
  if (waiting !== undefined) return `${waiting.host} has not joined`
  const truth = world.truth()
  for (const { host, process } of world.members()) {
    const { self, view } = process!.chord
    if (self!.phase !== 'settled') return `${host} is still ${self!.phase}`
    const stated = process!.dhashParts.placement.statedBy(self!).join(' and ')
    if (stated !== `${world.replicas.wanted}`) return `${host} still works by ${stated} copies`
    for (const { id, direction } of gapsOf(self!.positions)) {
      const [has, wanted] = [describe(view.table.list(id, direction)), describe(truth.list(id, direction))]
      if (has !== wanted) return `${host} has the list [${has}], and the ring has [${wanted}]`
    }
  }
  return undefined
}

/**
 * Tests the promise that each entry ends on exactly its holders, and that their copies agree. Describes the first
 * problem, if there is one. An entry with no copy left is skipped: the workload that wrote it checks whether it may be
 * gone.
 */
async function copiesProblem(world: World): Promise<string | undefined> {
  const truth = world.truth()
  const placement = new FixedPlacement(world.replicas.wanted)
  const engines = new Map(world.machines.map(({ host, drive }) => [host, drive.engine]))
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

/**
 * Runs until the ring and its copies are in order, and reports a violation if that takes longer than `withinMs`.
 * `otherProblem` adds a scenario's own condition, and is called at every step. Returns how long the run took.
 */
export async function converge(
  world: World,
  withinMs: number,
  stepMs: number,
  otherProblem?: () => string | undefined,
): Promise<number> {
  const { timeline } = world
  const startedAt = timeline.now()
  const problem = async (): Promise<string | undefined> =>
    otherProblem?.() ?? ringProblem(world) ?? copiesProblem(world)
  const converged = async (): Promise<boolean> => (await problem()) === undefined
  if (!(await timeline.until(converged, withinMs, stepMs)))
    world.violate(`the ring has not converged: ${await problem()}`)
  return timeline.now() - startedAt
}

/**
 * Plays an operator who runs `forget` on the hosts that are gone for good. A ring needs that in two cases: so many
 * hosts died that the rest are cut off from a majority, or a dead host may have had the only copy of something. In any
 * other case this does nothing, so a ring that should heal alone gets no help. It says whether it forgot any host.
 */
export function forgetTheDead(world: World): boolean {
  let forgot = false
  const dead = new Set(world.machines.filter(({ retired }) => retired).map(({ host }) => host))
  for (const { process } of world.members()) {
    const { chord, replicator } = process!
    const awaited = replicator?.custody.mustHearInAnyArc().some((host) => dead.has(host)) === true
    if (!chord.cutOff && !awaited) continue
    const missed = chord.missing().filter((host) => dead.has(host))
    forgot ||= missed.length > 0
    chord.forget(missed).catch(world.onError)
  }
  return forgot
}

/**
 * Plays an operator who acknowledges a loss. When the only copies may have been on wiped disks, reads that depend on
 * those copies fail until someone does so. A host that is still away might bring a copy back, so the operator waits
 * until the running hosts form one settled ring.
 */
export function acknowledgeWipes(world: World): void {
  const custodies = world.members().flatMap(({ process }) => process!.replicator?.custody ?? [])
  const waiting = custodies.find(
    (custody) => custody.mustHearInAnyArc().includes(OPEN_LOSS) && custody.book.list.open().length > 0,
  )
  if (waiting !== undefined && ringProblem(world) === undefined) waiting.book.acknowledge().catch(world.onError)
}

/**
 * Plays a user who gives a client a host's address. Hosts do not call clients, so one cannot find the ring alone once
 * every host that it knew has moved or gone. Any other client gets no help.
 */
export function redirectStrandedClients(world: World): void {
  const members = world.members()
  for (const { client, process } of world.machines) {
    if (!client || process === undefined) continue
    const { chord } = process
    if (!members.some(({ host, address }) => chord.view.table.get(host)?.member.addresses[0]?.[0] === address))
      chord.observe(members[0]!.process!.chord.self!).catch(world.onError)
  }
}
