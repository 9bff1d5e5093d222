import { InvalidInputError } from '../../errors.ts'
import { CACHE_LEASE_MS, KiB } from '../../limits.ts'
import { fromHex } from '../../ring/hash.ts'
import { advance, distance, ID_BITS, idFromBytes, type Arc, type Id } from '../../ring/id.ts'
import { positionAfter, type Host, type Member } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import { sample } from '../../time/clock.ts'
import { idOf, keyFromBytes } from '../entry.ts'
import type { HostParts } from '../host/parts.ts'
import { FETCH, KEEP, NEAREST } from '../methods.ts'
import type { GetReply } from '../pb/dhash.ts'
import { includes } from '../placement.ts'
import type { Cached, PopularBlocks } from './popular-blocks.ts'
import { ReadCounter, type ReadStats } from './read-counter.ts'

/** From this many recent reads at one holder, readers are told that the block is worth caching. */
const POPULAR_READS = 3
/**
 * From this many, the block is pushed to about one host for each read. It is pushed again when that number has doubled.
 */
const HOT_READS = 12
/** Each host passes a push on to this many. */
const FAN_OUT = 4
/** A smaller block costs no more to send than the name of another host does. */
const REDIRECT_ABOVE_BYTES = 16 * KiB
/** Blocks that a host may be fetching for its cache. It passes up any more. */
const MAX_FETCHES = 16

/**
 * Takes load off the holders of a block that is read a lot. A holder pushes the block into the caches of the hosts that
 * follow it, and redirects readers to them. As in Beehive, the more a block is read, the further it is pushed.
 */
export class HotBlocks {
  readonly readCounter: ReadCounter
  private readonly fetches = new Map<Key, Promise<unknown>>()

  constructor(
    private readonly parts: HostParts,
    private readonly cache: PopularBlocks,
  ) {
    this.readCounter = new ReadCounter(parts.clock)
    parts.peers.handle(KEEP, async ({ key: keyBytes, source, after, through }, caller) => {
      const key = keyFromBytes(keyBytes)
      if (!parts.kinds.of(key).hasBody) throw new InvalidInputError('Only blocks are cached.')
      const [from] = await parts.ring.learn([source])
      const kept = await this.obtain(key, from!)
      if (kept && after !== undefined && through !== undefined && caller.role === 'member')
        await this.push(key, { after: idFromBytes(after), through: idFromBytes(through) })
      return {}
    })
  }

  /** A reader can be redirected here before the block has arrived, so this waits for a fetch that is under way. */
  async cached(key: Key): Promise<Cached | undefined> {
    await this.fetches.get(key)
    return this.cache.get(key)
  }

  /** Counts a read of a block that this host holds, and sends the reader elsewhere if the block is hot. */
  redirect(key: Key, reader: Host, reply: GetReply): GetReply {
    const { ring, clock, placement } = this.parts
    const stats = this.readCounter.count(key, reader)
    // When more is hot than the caches can hold, sending readers there only costs them round trips.
    const futile = stats.returned > FAN_OUT && 2 * stats.returned > stats.sent
    if (stats.reads < HOT_READS || futile) return { ...reply, popular: stats.reads >= POPULAR_READS }
    const id = idOf(key)
    const wanted = this.reachFor(id, stats.reads)
    if (!stats.pushing && wanted >= Math.min(2 * stats.reach, this.furthest()) && wanted > stats.reach)
      this.widen(key, stats, wanted).catch(this.parts.onError)

    // As the block cools, readers are kept to fewer hosts, and the copies beyond those go unused.
    const reach = Math.min(stats.reach, wanted)
    const near = reach === 0 ? [] : ring.hostsIn({ after: id, through: past(id, reach) })
    const [other] = sample(clock, [...new Set(near.map(({ member }) => member))], 1)
    if (other === undefined || includes(placement.holders(ring.successors(id)), other))
      return { ...reply, popular: true }
    stats.sent++
    const diverted = reply.body.length > REDIRECT_ABOVE_BYTES ? { state: undefined, body: new Uint8Array(0) } : {}
    return { ...reply, ...diverted, popular: true, elsewhere: other.record }
  }

  /** The fraction of the ring that holds about `count` positions, judged by the gaps between the id's successors. */
  private reachFor(id: Id, count: number): number {
    const successors = this.parts.ring.successors(id)
    const gap = distance(id, positionAfter(successors.at(-1)!, id)) / successors.length
    return Math.min(count * gap, this.furthest())
  }

  /**
   * The furthest that a block is pushed, as a fraction of the ring. Nearly every host has a position in so large a
   * part.
   */
  private furthest(): number {
    return Math.min(3 / this.parts.ring.self!.positions.length, 0.999)
  }

  private async widen(key: Key, stats: ReadStats, reach: number): Promise<void> {
    const id = idOf(key)
    const arc = { after: past(id, stats.reach), through: past(id, reach) }
    if (stats.reach === 0) {
      // The first cached copies expire first. The holder stops relying on all copies well before then, and pushes anew.
      stats.reachUntil = this.parts.clock.now() + CACHE_LEASE_MS / 2
      // The first push goes to few hosts and arrives about as fast as a redirected reader, so redirects start at once.
      stats.reach = reach
    }
    stats.pushing = true
    await this.push(key, arc).finally(() => (stats.pushing = false))
    stats.reach = reach
  }

  /** Gives the block to a few hosts in an arc, each of which does the same for the part that follows it. */
  private async push(key: Key, arc: Arc): Promise<void> {
    const { ring, peers } = this.parts
    const hosts = ring.hostsIn(arc)
    const step = Math.ceil(hosts.length / FAN_OUT)
    const heads = hosts.filter((_, index) => index % step === 0)
    await Promise.allSettled(
      heads.map(({ id, member }, index) => {
        const through = index + 1 < heads.length ? advance(heads[index + 1]!.id, -1n) : arc.through
        // Equal ends would mean the whole ring.
        const rest = id === through ? {} : { after: fromHex(id), through: fromHex(through) }
        return peers.call(member, KEEP, { key: fromHex(key), source: ring.self!.record, ...rest })
      }),
    )
  }

  /** Says whether this host now has the block. */
  private async obtain(key: Key, from: Member): Promise<boolean> {
    const { peers, holdings, kinds, throttles } = this.parts
    const fresh = ((await this.cached(key))?.ageMs ?? Infinity) < CACHE_LEASE_MS / 2
    if (fresh || (await holdings.head(key)) !== undefined) return true
    if (this.fetches.has(key)) return (await this.cached(key)) !== undefined
    // Repair needs the bandwidth more.
    if (this.fetches.size >= MAX_FETCHES || throttles.inward.behindMs > 0) return false

    const fetch = async (): Promise<boolean> => {
      const { state, body, ageMs } = await peers.call(from, FETCH, { key: fromHex(key), part: NEAREST, scopeDigest: 0 })
      if (state === undefined) return false
      await kinds.validate(key, state, body)
      this.cache.keep(key, { state, body, ageMs })
      await throttles.inward.allow(body.length)
      return true
    }
    const fetching = fetch().finally(() => this.fetches.delete(key))
    this.fetches.set(key, Promise.allSettled([fetching]))
    return fetching
  }
}

function past(id: Id, part: number): Id {
  return advance(id, BigInt(Math.floor(part * 2 ** 52)) << BigInt(ID_BITS - 52))
}
