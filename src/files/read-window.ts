import { READ_WINDOW } from './limits.ts'

/** A quicker fetch came from this node's own disk or cache, and says nothing of the link. */
const LOCAL_MS = 10
/** The reader takes parts that have already arrived in a burst. A rate measured over less time would show that burst. */
const LEAST_RATE_MS = 100

/**
 * How much content to fetch ahead. To keep a link busy, its rate times its round trip has to be in flight. The window is
 * twice that, so that it can grow, with the quickest fetch so far standing for the round trip.
 */
export class ReadWindow {
  bytes = READ_WINDOW.bytes
  private quickestMs = Infinity
  private takenBytes = 0
  private since: number

  constructor(private readonly now: () => number) {
    this.since = now()
  }

  /** The reader has taken a part, whose fetch took this long. The window is set anew after each windowful. */
  taken(bytes: number, fetchMs: number): void {
    if (fetchMs >= LOCAL_MS) this.quickestMs = Math.min(this.quickestMs, fetchMs)
    const elapsedMs = this.now() - this.since
    if ((this.takenBytes += bytes) < this.bytes || elapsedMs < LEAST_RATE_MS) return
    const bytesPerMs = this.takenBytes / elapsedMs
    this.bytes = Math.min(
      Math.max(2 * bytesPerMs * (this.quickestMs === Infinity ? 0 : this.quickestMs), READ_WINDOW.leastBytes),
      READ_WINDOW.mostBytes,
    )
    this.takenBytes = 0
    this.since = this.now()
  }
}
