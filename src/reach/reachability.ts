import type { Connection } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import { HEAD_START_MS, HOLD_MS, MAX_ADDRESSES, RECHECK_MS, SHORTCUTS_AT_ONCE, WEBRTC_MS } from '../limits.ts'
import { isBehindRelays, machineOf, pathOf, relayOf } from '../net/addresses.ts'
import type { WebRtc } from '../net/libp2p-patches/webrtc.ts'
import type { Member } from '../ring/member.ts'
import { Routine } from '../time/routine.ts'
import { DialBackChecks, serveDialBacks } from './dial-back.ts'
import { OwnRelays } from './own-relays.ts'
import type { ReachParts } from './parts.ts'
import type { ReachStatus } from './status.ts'

/** The last try at replacing a relayed connection, and how long after it the next is due. */
interface Try {
  at: number
  gapMs: number
}

const NOTICES: Partial<Record<ReachStatus['state'], string>> = {
  relayed: 'Others cannot dial this node, so they reach it through members that relay for it.',
  unreachable: 'Others cannot dial this node, and no member relays for it. It keeps looking for one.',
}

const OPEN_RING_NOTICE =
  'Others cannot dial this node, so it cannot store for an open ring. Forward its ports, or join with a writer invite.'

/** Keeps a member reachable, and moves relayed connections to direct ones where it can. */
export class Reach {
  /** Only a standalone member has it. An embedded one uses only the application's transports. */
  webRtc: WebRtc | undefined
  readonly relays: OwnRelays
  readonly routine: Routine
  private readonly dialBacks: DialBackChecks
  private readonly tries = { direct: new WeakMap<Connection, Try>(), webrtc: new WeakMap<Connection, Try>() }
  private directDials = 0
  private published = ''
  private reportedState: ReachStatus['state'] | undefined

  constructor(private readonly parts: ReachParts) {
    const wake = (): void => this.routine.wake()
    this.dialBacks = new DialBackChecks(parts, wake)
    this.relays = new OwnRelays(parts, wake)
    this.routine = new Routine(parts, { everyMs: HOLD_MS, gatherMs: 50, run: () => this.round() })
    if (parts.member) serveDialBacks(parts)
    const { events } = parts.components
    for (const name of ['connection:open', 'connection:close'] as const) {
      events.addEventListener(name, wake)
      parts.signal.addEventListener('abort', () => events.removeEventListener(name, wake))
    }
  }

  /** What goes into this node's record. The addresses that are known to work come first. */
  addresses(): Multiaddr[] {
    const own = this.ownAddresses()
    const suffix = `/p2p/${this.parts.components.peerId.toString()}`
    const all = [...this.dialBacks.confirmed, ...this.relays.addresses(), ...own]
    const unique = new Map(all.map((address) => [address.toString().replace(suffix, ''), address]))
    return [...unique.values()].slice(0, MAX_ADDRESSES)
  }

  status(): ReachStatus {
    const connections = { direct: 0, webrtc: 0, relayed: 0 }
    for (const { connection } of this.parts.rpc.paths.connected()) connections[pathOf(connection.remoteAddr)]++
    return {
      state: this.state(),
      relays: this.relays.hosts,
      observedAddress: this.dialBacks.observed,
      connections,
      webrtc: this.webRtc?.missing === false,
    }
  }

  private state(): ReachStatus['state'] {
    if (!this.parts.member) return 'client'
    if (!this.undialable()) return this.dialBacks.dialable === true ? 'direct' : 'unchecked'
    return this.addresses().some((address) => pathOf(address) === 'relayed') ? 'relayed' : 'unreachable'
  }

  private undialable(): boolean {
    return this.dialBacks.dialable === false || this.listening().length === 0
  }

  private listening(): Multiaddr[] {
    return this.ownAddresses().filter((address) => pathOf(address) === 'direct')
  }

  private ownAddresses(): Multiaddr[] {
    const { addressManager } = this.parts.components
    // libp2p holds back a public address that it listens on until some other service has confirmed it.
    const unconfirmed = addressManager
      .getAddressesWithMetadata()
      .filter(({ type, verified }) => type === 'transport' && !verified)
    const all = [...addressManager.getAddresses(), ...unconfirmed.map(({ multiaddr }) => multiaddr)]
    const hasLoopback = all.some((address) => machineOf(address) === '127.0.0.1')
    return all.filter((address) => {
      // Addresses through members come from `this.relays`, so only those through relays outside the ring are kept.
      const relay = relayOf(address)
      if (relay !== undefined) return this.parts.memberOf(relay.host) === undefined
      // A second loopback address would only lengthen invites.
      return !(hasLoopback && machineOf(address) === '::1')
    })
  }

  private round(): void {
    const { rpc, member } = this.parts
    const connected = rpc.paths.connected()
    if (member) {
      const listening = this.listening()
      this.dialBacks.check(listening.length > 0 ? connected : [], listening)
      this.relays.keep(this.undialable() && rpc.paths.canUseRelays && !this.parts.open ? connected : [])
      this.publish()
    }
    for (const { member: other, connection } of connected) {
      if (pathOf(connection.remoteAddr) === 'relayed') this.goDirect(other, connection)
    }
  }

  private publish(): void {
    const addresses = this.addresses().join()
    if (addresses !== this.published) this.parts.onMove()
    this.published = addresses
    const state = this.state()
    if (state === this.reportedState || (state === 'unreachable' && this.relays.asking)) return
    this.reportedState = state
    if (NOTICES[state] !== undefined) this.parts.say(this.parts.open ? OPEN_RING_NOTICE : NOTICES[state])
  }

  /** Tries to replace a relayed connection. Calls go on over the relay meanwhile, and move when a better one appears. */
  private goDirect(other: Member, connection: Connection): void {
    const { rpc, clock, components, signal } = this.parts
    // Both ends dial, since often only one of them can be dialled.
    this.attempt(this.tries.direct, connection, () => rpc.paths.connectDirectly(other))
    const { webRtc } = this
    if (webRtc === undefined || webRtc.missing || !this.undialable() || !isBehindRelays(other)) return
    // Only one side needs to make a WebRTC offer: the one with the lower peer id. It lets the plain dial try first.
    if (components.peerId.toString() > other.host) return
    const waitMs = (this.tries.direct.get(connection)?.at ?? 0) + HEAD_START_MS - clock.now()
    if (waitMs > 0) return this.routine.wake(waitMs)
    if (this.relays.hosts.length === 0) return
    this.attempt(this.tries.webrtc, connection, () =>
      webRtc.dial(other.host, AbortSignal.any([signal, AbortSignal.timeout(WEBRTC_MS)])),
    )
  }

  private attempt(tries: WeakMap<Connection, Try>, relayed: Connection, dial: () => Promise<unknown>): void {
    const now = this.parts.clock.now()
    const last = tries.get(relayed)
    if (this.directDials >= SHORTCUTS_AT_ONCE || (last !== undefined && now < last.at + last.gapMs)) return
    tries.set(relayed, { at: now, gapMs: last === undefined ? WEBRTC_MS : Math.min(4 * last.gapMs, RECHECK_MS) })
    this.directDials++
    void dial()
      .catch((error: unknown) => relayed.log('found no direct path: %e', error))
      .finally(() => this.directDials--)
  }
}
