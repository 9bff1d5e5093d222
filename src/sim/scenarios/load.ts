import { BLOCK, PIN_BYTES } from '../../blocks/kind.ts'
import { live } from '../../chord/sighting.ts'
import { idOf, keyOf } from '../../dhash/entry.ts'
import { GET } from '../../dhash/methods.ts'
import type { GetReply } from '../../dhash/pb/dhash.ts'
import { KiB, MEMBER_CACHE_HOSTS, MINUTE_MS } from '../../limits.ts'
import { countWhile } from '../../ring/bisect.ts'
import { CLOCKWISE } from '../../ring/circle.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'
import { worldFor, type SimInput, type SimResult } from './input.ts'

/** Beehive's workload. */
const OBJECTS_PER_HOST = 40
const ZIPF_EXPONENT = 0.91
/** Room for 275 cached blocks of 32 bytes. With the 120 blocks that a host holds, it then keeps fewer than 400. */
const CACHE_BYTES = 275 * (700 + PIN_BYTES + 32)
const READS_PER_HOST = { zipf: 300, hot: 50 }
/** The reads are spread over this long. */
const READING_MS = MINUTE_MS
const CLIENTS = 32
const HOT_BLOCK_BYTES = 20 * KiB

/** Hosts read blocks by Zipf's law, with the member cache off. The last tenth of the reads is measured. */
export async function runZipf(input: SimInput): Promise<SimResult> {
  const { world, nodes } = worldFor({ ...input, overlay: 'chord' }, { cacheBytes: CACHE_BYTES })
  const { timeline, network } = world
  await world.populate(nodes)
  const keys = await seed(world, OBJECTS_PER_HOST * nodes, () => 32)
  let sum = 0
  const ranks = keys.map((_, rank) => (sum += (rank + 1) ** -ZIPF_EXPONENT))
  const pick = (): Key => {
    const draw = timeline.random() * sum
    return keys[countWhile(ranks, (upTo) => upTo < draw)]!
  }

  const hosts = world.members()
  const reads = input.lookups ?? READS_PER_HOST.zipf * nodes
  await readMany(world, 0.9 * reads, reads, () => [timeline.pick(hosts)!, pick()])
  let hops = 0
  // A read sends `GET` to every host that it visits, so the replies to `GET` count its hops.
  network.onReply = (_host, method) => void (hops += Number(method === GET))
  await readMany(world, 0.1 * reads, reads, () => [timeline.pick(hosts)!, pick()])
  const objects = hosts.map(({ drive, process }) => drive.engine.entryCount + process!.dhashParts.cache!.size)
  const figures = { meanHops: hops / (0.1 * reads), meanObjects: mean(objects), mostObjects: Math.max(...objects) }
  return { figures, violations: world.violations }
}

/** One block takes half of all reads. The readers are clients that know every member and have not seen the block. */
export async function runHotBlock(input: SimInput): Promise<SimResult> {
  const { world, nodes } = worldFor({ ...input, overlay: 'chord' })
  const { timeline, network } = world
  await world.populate(nodes)
  const keys = await seed(world, OBJECTS_PER_HOST * nodes, (index) => (index === 0 ? HOT_BLOCK_BYTES : 32))
  const members = world.members().map(({ process }) => live(process!.chord.self!))
  const clients = Array.from({ length: CLIENTS }, () => world.add({ client: true }))
  for (const client of clients) client.cacheHosts = MEMBER_CACHE_HOSTS
  await timeline.finish(Promise.all(clients.map((client) => client.start())), MINUTE_MS)
  for (const { process } of clients) process!.chord.view.learn(members)

  const [served, asked] = [new Map<Host, number>(), new Map<Host, number>()]
  network.onReply = (host, method, reply) => {
    if (method !== GET) return
    asked.set(host, (asked.get(host) ?? 0) + 1)
    served.set(host, (served.get(host) ?? 0) + Number((reply as GetReply).state !== undefined))
  }
  const reads = input.lookups ?? READS_PER_HOST.hot * nodes
  await readMany(world, reads, reads, () => {
    const client = timeline.pick(clients)!
    client.process!.dhashParts.redirects.clear()
    return [client, timeline.random() < 0.5 ? keys[0]! : timeline.pick(keys)!]
  })
  const overMean = (counts: Map<Host, number>): number =>
    Math.max(...counts.values()) / ((mean([...counts.values()]) * counts.size) / nodes)
  return { figures: { mostServed: overMean(served), mostAsked: overMean(asked) }, violations: world.violations }
}

/** Puts blocks straight on their holders' disks. */
async function seed(world: World, count: number, bytesOf: (index: number) => number): Promise<Key[]> {
  const truth = world.truth()
  const machines = new Map(world.machines.map((machine) => [machine.host, machine]))
  const writes: Promise<unknown>[] = []
  await world.timeline.run(MINUTE_MS / 4)
  const keys = Array.from({ length: count }, (_, index) => {
    const body = new TextEncoder().encode(`block ${index}`.padEnd(bytesOf(index)))
    const key = keyOf(toHex(sha256(body)), BLOCK)
    for (const { member } of truth.list(idOf(key), CLOCKWISE).slice(0, world.settings.replicas)) {
      const { holdings } = machines.get(member.host)!.process!.replicator!
      writes.push(holdings.merge(key, { state: new Uint8Array(PIN_BYTES), body }))
    }
    return key
  })
  await world.timeline.finish(Promise.all(writes), MINUTE_MS)
  return keys
}

async function readMany(world: World, count: number, total: number, next: () => [Machine, Key]): Promise<void> {
  const running = new Set<Promise<unknown>>()
  for (let index = 0; index < count; index++) {
    const [{ process, host }, key] = next()
    const reading = process!.dhash.get(key, { what: 'a block' }).then(
      (entry) => entry ?? world.violate(`${host} was told that ${key.slice(0, 8)} does not exist`),
      (error: unknown) => world.violate(`${host} could not read ${key.slice(0, 8)}: ${String(error)}`),
    )
    running.add(reading)
    void reading.finally(() => running.delete(reading))
    if (index % 10 === 9) await world.timeline.run((10 * READING_MS) / total)
  }
  await world.timeline.finish(Promise.all(running), MINUTE_MS)
}

function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length
}
