import type { Connection } from '@libp2p/interface'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { HOLD_MS, RECHECK_MS, RELAYS } from '../limits.ts'
import { isBehindRelays, machineOf, pathOf } from '../net/addresses.ts'
import { HOLD } from '../net/reach-methods.ts'
import { UnreachableError } from '../net/rpc.ts'
import type { Host, Member } from '../ring/member.ts'
import { sample, systemClock as clock } from '../time/clock.ts'
import type { ReachParts } from './parts.ts'

/** This node's standing request to one member to be its relay. */
interface Hold {
  connection: Connection
  /** It is absent until the relay has agreed. */
  stunPort?: number
  dueAt: number
}

/** The members through which a host that cannot be dialled is reached. They are among those that it is connected to. */
export class OwnRelays {
  private readonly holds = new Map<Host, Hold>()
  /** When a member that failed to relay may be asked again. */
  private readonly retryAt = new WeakMap<Connection, number>()

  constructor(
    private readonly parts: Pick<ReachParts, 'rpc'>,
    private readonly onChange: () => void,
  ) {}

  get hosts(): Host[] {
    return this.agreed().map(([host]) => host)
  }

  /** A member has been asked, and has not answered yet. */
  get asking(): boolean {
    return this.holds.size > this.agreed().length
  }

  addresses(): Multiaddr[] {
    return this.agreed().map(([host, { connection }]) => {
      // If the relay opened the connection, its port is not one that it listens on. The address is then left out, and
      // callers use the relay's own record.
      const place = connection.direction === 'outbound' ? connection.remoteAddr.getComponents() : []
      return multiaddr(place.filter(({ name }) => name !== 'p2p')).encapsulate(`/p2p/${host}/p2p-circuit`)
    })
  }

  stunUrls(): string[] {
    return this.agreed().flatMap(([, { connection, stunPort }]) => {
      const machine = machineOf(connection.remoteAddr)
      return stunPort === 0 ? [] : [`stun:${machine.includes(':') ? `[${machine}]` : machine}:${stunPort}`]
    })
  }

  /** Keeps the relays that still suit, and replaces the rest. With no members given, it lets them all go. */
  keep(connected: { member: Member; connection: Connection }[]): void {
    const usable = connected.filter(
      ({ connection }) =>
        pathOf(connection.remoteAddr) === 'direct' && (this.retryAt.get(connection) ?? 0) <= clock.now(),
    )
    // Prefer members that anyone can dial, but a relay that is itself behind relays is better than none.
    const open = usable.filter(({ member }) => !isBehindRelays(member))
    const suitable = open.length > 0 ? open : usable
    for (const [host, hold] of this.holds) {
      if (!suitable.some(({ connection }) => connection === hold.connection)) this.holds.delete(host)
    }
    for (const { member, connection } of sample(clock, suitable, suitable.length)) {
      const hold = this.holds.get(member.host) ?? (this.holds.size < RELAYS ? { connection, dueAt: 0 } : undefined)
      if (hold === undefined || hold.dueAt > clock.now()) continue
      this.holds.set(member.host, hold)
      void this.renew(member, hold)
    }
  }

  private agreed(): [Host, Hold][] {
    return [...this.holds].filter(([, { stunPort }]) => stunPort !== undefined)
  }

  private async renew(relay: Member, hold: Hold): Promise<void> {
    const before = hold.stunPort
    hold.dueAt = Infinity
    try {
      hold.stunPort = (await this.parts.rpc.call(relay, HOLD, {})).stunPort
      hold.dueAt = clock.now() + HOLD_MS / 2
    } catch (error) {
      // Embedded members and tabs do not relay, and say so.
      this.retryAt.set(hold.connection, clock.now() + (error instanceof UnreachableError ? HOLD_MS : RECHECK_MS))
      return this.onChange()
    }
    if (hold.stunPort !== before) this.onChange()
  }
}
