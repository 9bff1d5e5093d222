import { READ_WINDOW } from './limits.ts'

/** A quicker fetch came from this node's own disk or cache, and says nothing of the link. */
const LOCAL_MS = 10

/** How much content to fetch ahead: twice what the link holds, going by its rate and its quickest fetch. */
export class ReadWindow {
  bytes = READ_WINDOW.bytes
  #quickestMs = Infinity
  #takenBytes = 0
  #since: number

  constructor(private readonly now: () => number) {
    this.#since = now()
  }

  /** The reader has taken a part, whose fetch took this long. The window is set anew after each windowful. */
  taken(bytes: number, fetchMs: number): void {
    if (fetchMs >= LOCAL_MS) this.#quickestMs = Math.min(this.#quickestMs, fetchMs)
    if ((this.#takenBytes += bytes) < this.bytes) return
    const bytesPerMs = this.#takenBytes / Math.max(1, this.now() - this.#since)
    this.bytes = Math.min(
      Math.max(2 * bytesPerMs * (this.#quickestMs === Infinity ? 0 : this.#quickestMs), READ_WINDOW.leastBytes),
      READ_WINDOW.mostBytes,
    )
    this.#takenBytes = 0
    this.#since = this.now()
  }
}
