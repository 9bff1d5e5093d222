/** What the streams of one connection share. */
export interface Link {
  /** Counts up whenever the peer sends anything, on any stream. One busy stream can hold the others back. */
  pulse: number
  countSent(bytes: number): void
  /** Ends the connection, unless the host application is using it too. */
  drop(reason: Error): void
}

/** How often a waiting caller looks for a pulse, and a busy responder sends one. */
export const TICK_MS = 1000
