import { InvalidInputError } from '../../errors.ts'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { sample } from '../../time/clock.ts'
import { BlockTraffic } from '../block-traffic.ts'
import { converge } from '../checks.ts'
import type { World } from '../world.ts'
import { worldFor, type SimInput, type SimResult } from './input.ts'

const BLOCKS_PER_HOST = 5

async function runningRing(input: SimInput): Promise<World> {
  const { world, nodes } = worldFor(input)
  await world.populate(nodes)
  await world.timeline.run(15 * SECOND_MS)
  return world
}

/** Splits a ring in two for longer than the repair delay, writes on both sides, and heals it. */
export async function runSplit(input: SimInput): Promise<SimResult> {
  const world = await runningRing(input)
  const { timeline, network, machines, settings } = world
  const traffic = new BlockTraffic(world, ({ degraded }) => !degraded)
  await traffic.fill(machines.length)

  const left = new Set(sample(timeline, machines, Math.floor(machines.length / 2)).map(({ host }) => host))
  network.blocked = (from, to) => left.has(from) !== left.has(to)
  const writtenOn = { left: 0, right: 0 }
  for (const waitMs of [MINUTE_MS, settings.repairDelayMs]) {
    await timeline.run(waitMs)
    for (const side of ['left', 'right'] as const) {
      const before = traffic.written.length
      await traffic.fill(
        Math.ceil(machines.length / 2),
        machines.filter(({ host }) => left.has(host) === (side === 'left')),
      )
      writtenOn[side] += traffic.written.length - before
    }
  }
  const cutOffHosts = machines.filter(({ process }) => process!.chord.cutOff).length

  network.blocked = () => false
  const healedInMs = await converge(world, 30 * MINUTE_MS, 15 * SECOND_MS)
  const unreadable = (await traffic.readAll()).length
  if (unreadable > 0) world.violate(`${unreadable} acknowledged blocks cannot be read`)
  const figures = {
    written: traffic.written.length,
    writtenOnLeft: writtenOn.left,
    writtenOnRight: writtenOn.right,
    refused: traffic.outcomes.refused,
    cutOffHosts,
    healedInSeconds: healedInMs / SECOND_MS,
    unreadable,
  }
  return { figures, violations: world.violations }
}

/** Kills a share of the hosts at once, or one whole zone, and reads every block before anything has been repaired. */
export async function runMassDeath({ fail = 0.5, ...input }: SimInput): Promise<SimResult> {
  const world = await runningRing(input)
  const { timeline, machines, ledger } = world
  const traffic = new BlockTraffic(world)
  await traffic.fill(BLOCKS_PER_HOST * machines.length)
  await converge(world, 10 * MINUTE_MS, 5 * SECOND_MS)

  const dead =
    input.zones === undefined
      ? sample(timeline, machines, Math.min(Math.round(fail * machines.length), machines.length - 1))
      : machines.filter(({ zone }) => zone === machines[0]!.zone)
  if (dead.length === machines.length)
    throw new InvalidInputError('Every host fell in one zone. Give more --nodes or --zones.')
  for (const machine of dead) machine.crash(false)
  const deadHosts = new Set(dead.map(({ host }) => host))
  const orphans = new Set(
    traffic.written.filter(({ key }) => [...ledger.of(key).on].every((host) => deadHosts.has(host))),
  )
  const unreadable = await traffic.readAll()
  const unreadableWithLiveCopy = unreadable.filter((written) => !orphans.has(written)).length
  if (unreadableWithLiveCopy > 0) world.violate(`${unreadableWithLiveCopy} blocks have a live copy and cannot be read`)
  const figures = {
    blocks: traffic.written.length,
    withNoLiveCopy: orphans.size,
    unreadable: unreadable.length,
    unreadableWithLiveCopy,
    saidNotFound: traffic.outcomes['not found'],
  }
  return { figures, violations: world.violations }
}
