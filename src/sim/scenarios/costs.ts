import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { BlockTraffic } from '../block-traffic.ts'
import { converge } from '../checks.ts'
import { worldFor, type SimInput, type SimResult } from './input.ts'

const BLOCKS_PER_HOST = 200
/** The most that one host may move, as a share of what it holds, in an outage and in a death or a join. */
const OUTAGE_SHARE = 0.01
const REPAIR_SHARE = 1.2

/** How much data an outage, a death and a join each move, as a share of what the host in question holds. */
export async function runMovement(input: SimInput): Promise<SimResult> {
  const { world, nodes } = worldFor(input)
  const { timeline } = world
  await world.populate(nodes)
  await new BlockTraffic(world).fill(BLOCKS_PER_HOST * nodes)
  const settle = (): Promise<number> => converge(world, 30 * MINUTE_MS, 15 * SECOND_MS)
  await settle()

  const replicators = new Set(world.members().map(({ process }) => process!.replicator!))
  async function moved(event: () => Promise<void>): Promise<number> {
    const total = (): number => [...replicators].reduce((sum, { repairedBytes }) => sum + repairedBytes, 0)
    const before = total()
    await event()
    for (const { process } of world.members()) replicators.add(process!.replicator!)
    await settle()
    await timeline.run(2 * MINUTE_MS)
    return total() - before
  }

  const victim = timeline.pick(world.machines)!
  const heldBytes = victim.drive.engine.storedBytes
  const outageBytes = await moved(async () => {
    victim.crash(false)
    await timeline.run(world.settings.repairDelayMs / 2)
    await timeline.finish(victim.start(), MINUTE_MS)
  })
  const deathBytes = await moved(async () => {
    victim.wipe()
    victim.retired = true
  })
  const joiner = world.add()
  const joinBytes = await moved(() => timeline.finish(joiner.start(), MINUTE_MS))

  const shares = {
    outage: outageBytes / heldBytes,
    death: deathBytes / heldBytes,
    join: joinBytes / joiner.drive.engine.storedBytes,
  }
  if (shares.outage >= OUTAGE_SHARE || shares.death > REPAIR_SHARE || shares.join > REPAIR_SHARE) {
    world.violate(`too much data moved: ${JSON.stringify(shares)}`)
  }
  return { figures: shares, violations: world.violations }
}

/** What one host keeps, and what it sends while nothing happens: means over the ring. */
export async function runUpkeep(input: SimInput): Promise<SimResult> {
  const { world, nodes } = worldFor(input)
  const { timeline, network } = world
  await world.populate(nodes)
  const hosts = world.members().map(({ process }) => process!)
  await timeline.run(MINUTE_MS)
  if (world.settings.cacheHosts > 0) {
    await timeline.until(
      () => hosts.every(({ chord }) => chord.view.table.size === nodes),
      10 * MINUTE_MS,
      5 * SECOND_MS,
    )
    // Every cache is full, but gossip about the members is still going round. It must end before idle traffic is
    // counted.
    await timeline.run(2 * MINUTE_MS)
  }
  network.onTheWire = true
  const windowSeconds = 180
  await timeline.run(windowSeconds * SECOND_MS)
  const mean = (of: (host: (typeof hosts)[number]) => number): number =>
    hosts.reduce((sum, host) => sum + of(host), 0) / nodes
  const figures = {
    membersKnown: mean(({ chord }) => chord.view.table.size),
    neighbours: mean(({ chord }) => chord.view.neighbourhood.hosts.size),
    connectionsKept: mean(({ chord }) => chord.view.neighbourhood.adjacent.size),
    hostsContacted: mean(({ endpoint }) => endpoint.contacts.size),
    sentBytesPerSecond: mean(({ endpoint }) => endpoint.sentBytes) / windowSeconds,
  }
  return { figures, violations: world.violations }
}
