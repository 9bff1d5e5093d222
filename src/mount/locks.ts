/** Runs one piece of work at a time, in the order given. */
export class SerialQueue {
  private last: Promise<unknown> = Promise.resolve()

  run<T>(work: () => T | Promise<T>): Promise<T> {
    const result = this.last.then(work)
    this.last = result.catch(() => {})
    return result
  }
}

/** Lets any number of holders share it, or one have it alone. They get it in the order in which they ask. */
export class SharedLock {
  private lastAlone: Promise<unknown> = Promise.resolve()
  private readonly sharing = new Set<Promise<unknown>>()

  shared<T>(work: () => Promise<T>): Promise<T> {
    const result = this.lastAlone.then(work)
    const over: Promise<unknown> = result.catch(() => {}).finally(() => this.sharing.delete(over))
    this.sharing.add(over)
    return result
  }

  alone<T>(work: () => Promise<T>): Promise<T> {
    const result = Promise.all([this.lastAlone, ...this.sharing]).then(work)
    this.lastAlone = result.catch(() => {})
    return result
  }
}
