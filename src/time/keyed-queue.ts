/** Runs jobs that have the same name one after another, and jobs with different names side by side. */
export class KeyedQueue {
  private readonly tails = new Map<string, Promise<unknown>>()

  async run<T>(name: string, job: () => Promise<T>): Promise<T> {
    const before = this.tails.get(name)
    const result = before === undefined ? job() : before.then(job, job)
    this.tails.set(name, result)
    try {
      return await result
    } finally {
      if (this.tails.get(name) === result) this.tails.delete(name)
    }
  }
}
