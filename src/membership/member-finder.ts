import type { PeerInfo } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import QuickLRU from 'quick-lru'
import { messageOf, NotAuthorizedError, UnavailableError, type HostFailure } from '../errors.ts'
import type { Member } from '../ring/member.ts'
import { Bell } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'

/** Peers from libp2p's discovery that are kept to try, or up to twice as many. Most will be in no ring. */
const MAX_DISCOVERED = 16
const TRIES = 3
/**
 * How long an attempt runs before the next address is tried too. Dialling all at once could be refused, as hosts limit
 * how fast new connections may come from one place.
 */
const HEAD_START_MS = 300

/** Looks for any member of the ring, at the addresses that the node was given and among the peers that libp2p finds. */
export class MemberFinder {
  private readonly discovered = new QuickLRU<string, Multiaddr[]>({ maxSize: MAX_DISCOVERED })
  private readonly failedTries = new WeakMap<Multiaddr[], number>()

  constructor(
    private readonly given: Multiaddr[],
    private readonly greet: (addresses: Multiaddr[]) => Promise<Member>,
  ) {}

  discover({ id, multiaddrs }: PeerInfo): void {
    const suffix = `/p2p/${id.toString()}`
    const addresses = multiaddrs.map((address) =>
      address.toString().endsWith(suffix) ? address : address.encapsulate(suffix),
    )
    if (addresses.length > 0) this.discovered.set(suffix, addresses)
  }

  /** The first member to answer that `fits`. */
  async find(fits: (member: Member) => boolean): Promise<Member> {
    const untried = [
      ...this.given.map((address) => [address]),
      ...[...this.discovered.values()].filter((peer) => (this.failedTries.get(peer) ?? 0) < TRIES),
    ]
    const total = untried.length
    const failures: HostFailure[] = []
    const bell = new Bell(systemClock)
    let found: Member | undefined
    let refusal: NotAuthorizedError | undefined

    const attempt = async (addresses: Multiaddr[], given: boolean): Promise<void> => {
      try {
        const member = await this.greet(addresses)
        if (!fits(member)) throw new Error('is known already')
        found ??= member
      } catch (error) {
        // Most peers that libp2p finds are in no ring. Each gets only a few tries.
        if (!given) this.failedTries.set(addresses, (this.failedTries.get(addresses) ?? 0) + 1)
        if (given && error instanceof NotAuthorizedError) refusal = error
        failures.push({ peerId: addresses[0]!.toString(), reason: messageOf(error) })
      }
      bell.ring()
    }

    while (found === undefined && failures.length < total) {
      const given = total - untried.length < this.given.length
      const next = untried.shift()
      if (next !== undefined) void attempt(next, given)
      await bell.wait(untried.length > 0 ? HEAD_START_MS : Infinity)
    }
    if (found !== undefined) return found
    const causes = failures.slice(0, 3).map(({ peerId, reason }) => `${peerId} ${reason}`)
    throw (
      refusal ??
      new UnavailableError(
        `No member of the ring answered: ${causes.join('; ') || 'this node has no address for one'}. ` +
          'Check that one is running and can be reached from here.',
        { needed: 1, answered: 0, failures },
      )
    )
  }
}
