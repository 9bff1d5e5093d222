interface Turn {
  keys: string[]
  over: Promise<unknown>
}

/** Lets one write at a time decide about a path and commit. Those whose paths are apart go together, and share a commit. */
export class PathQueue {
  private readonly turns = new Set<Turn>()

  /** Waits for the earlier turns at, above or below these paths. This one lasts until the signal aborts. */
  async take(volumeId: string, paths: string[], signal: AbortSignal): Promise<void> {
    signal.throwIfAborted()
    const keys = paths.map((path) => `${volumeId}/${path && `${path}/`}`)
    const overlaps = (other: string): boolean => keys.some((key) => key.startsWith(other) || other.startsWith(key))
    const earlier = [...this.turns].filter((turn) => turn.keys.some(overlaps))
    const turn = { keys, over: new Promise((resolve) => signal.addEventListener('abort', resolve)) }
    this.turns.add(turn)
    void turn.over.then(() => this.turns.delete(turn))
    await Promise.all(earlier.map(({ over }) => over))
    signal.throwIfAborted()
  }
}
