export interface Window<Item, Result> {
  /** Whether there is room to start on this item while `queued` others wait for the reader. */
  admits(item: Item, queued: number): boolean
  load(item: Item): Result | Promise<Result>
}

/** A place where one loop sleeps until the other has made progress. */
class Bell {
  private wake: (() => void) | undefined

  async wait(): Promise<void> {
    await new Promise<void>((resolve) => (this.wake = resolve))
  }

  ring(): void {
    this.wake?.()
    this.wake = undefined
  }
}

/**
 * Loads items ahead of the reader, as far as the window allows, and yields the results in order.
 * The item that the reader needs next is always loaded, so windows that share a budget cannot deadlock.
 */
export async function* readAhead<Item, Result>(
  source: Iterable<Item> | AsyncIterable<Item>,
  window: Window<Item, Result>,
): AsyncGenerator<Result> {
  const queue: Array<Promise<Result>> = []
  const queued = new Bell()
  const taken = new Bell()
  const state = { exhausted: false, abandoned: false }

  function enqueue(result: Promise<Result>): void {
    // A failure is the reader's to see when its turn comes, and nobody's if the reader stops first.
    result.catch(() => {})
    queue.push(result)
    queued.ring()
  }

  async function fill(): Promise<void> {
    try {
      for await (const item of source) {
        while (!state.abandoned && queue.length > 0 && !window.admits(item, queue.length)) await taken.wait()
        if (state.abandoned) return
        enqueue(Promise.resolve(window.load(item)))
      }
    } catch (error) {
      enqueue(Promise.reject(error))
    } finally {
      state.exhausted = true
      queued.ring()
    }
  }

  void fill()
  try {
    while (queue.length > 0 || !state.exhausted) {
      const head = queue[0]
      if (head === undefined) {
        await queued.wait()
        continue
      }
      yield await head
      void queue.shift()
      taken.ring()
    }
  } finally {
    state.abandoned = true
    taken.ring()
  }
}
