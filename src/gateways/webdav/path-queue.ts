interface QueuedWrite {
  keys: string[]
  over: Promise<unknown>
}

/** Lets one write at a time decide about a path and commit. Those whose paths are apart go together, and share a commit. */
export class PathQueue {
  private readonly writes = new Set<QueuedWrite>()

  /** Waits for the earlier writes at, above or below these paths. Later ones then wait until the signal aborts. */
  async take(volumeId: string, paths: string[], signal: AbortSignal): Promise<void> {
    signal.throwIfAborted()
    const keys = paths.map((path) => `${volumeId}/${path && `${path}/`}`)
    const overlaps = (other: string): boolean => keys.some((key) => key.startsWith(other) || other.startsWith(key))
    const earlier = [...this.writes].filter((write) => write.keys.some(overlaps))
    const write = { keys, over: new Promise((resolve) => signal.addEventListener('abort', resolve)) }
    this.writes.add(write)
    void write.over.then(() => this.writes.delete(write))
    await Promise.all(earlier.map(({ over }) => over))
    signal.throwIfAborted()
  }
}
