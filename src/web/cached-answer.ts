/**
 * Lets many pollers share one question. They get the same answer while it is on its way, and for `nextMs` after that.
 */
export class CachedAnswer<Answer extends { nextMs: number }> {
  private readonly ask: () => Promise<Answer>
  private latest: { answer: Promise<Answer>; staleAtMs: number } | undefined

  constructor(ask: () => Promise<Answer>) {
    this.ask = ask
  }

  get(): Promise<Answer> {
    if (this.latest !== undefined && performance.now() < this.latest.staleAtMs) return this.latest.answer
    const latest = (this.latest = { answer: this.ask(), staleAtMs: Infinity })
    latest.answer.then(
      ({ nextMs }) => (latest.staleAtMs = performance.now() + nextMs),
      () => (latest.staleAtMs = 0),
    )
    return latest.answer
  }

  forget(): void {
    this.latest = undefined
  }
}
