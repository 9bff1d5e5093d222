import type { Host } from '../ring/member.ts'

const STEP_MS = 50

interface Awaited {
  /** Calls that have been sent, and for which a live host sends heartbeats. */
  calls: Set<object>
  /** Streams that are being opened. */
  openings: Set<object>
  quietMs: number
  activity: number
}

/**
 * Measures how long each host has sent nothing at all while this node was waiting for it. Time is counted in steps
 * of a timer, so that a stall of this process is not blamed on the host.
 */
export class QuietTimer {
  private readonly hosts = new Map<Host, Awaited>()
  private timer: ReturnType<typeof setInterval> | undefined

  /** `activityOf` gives a number that changes whenever the host sends anything. */
  constructor(private readonly activityOf: (host: Host) => number) {}

  quietMs(host: Host): number {
    return this.hosts.get(host)?.quietMs ?? 0
  }

  async during<T>(host: Host, kind: 'calls' | 'openings', wait: Promise<T>): Promise<T> {
    let awaited = this.hosts.get(host)
    if (awaited === undefined) {
      awaited = { calls: new Set(), openings: new Set(), quietMs: 0, activity: this.activityOf(host) }
      this.hosts.set(host, awaited)
    }
    this.timer ??= setInterval(() => this.step(), STEP_MS)
    const ticket = {}
    awaited[kind].add(ticket)
    try {
      const result = await wait
      awaited.quietMs = 0
      return result
    } finally {
      awaited[kind].delete(ticket)
    }
  }

  private step(): void {
    for (const [host, awaited] of this.hosts) {
      const activity = this.activityOf(host)
      const heard = activity !== awaited.activity
      awaited.activity = activity
      awaited.quietMs = heard ? 0 : awaited.quietMs + STEP_MS
      // A dial to an address that the host has left can hang on, after the host has answered at its new one.
      if (heard) awaited.openings.clear()
      if (awaited.calls.size + awaited.openings.size === 0) this.hosts.delete(host)
    }
    if (this.hosts.size > 0) return
    clearInterval(this.timer)
    this.timer = undefined
  }
}
