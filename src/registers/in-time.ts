import type { Clock } from '../time/clock.ts'

/** What a job gives, or `undefined` if it takes longer than this. The job goes on, and its late failure is dropped. */
export function unlessLate<T>(clock: Clock, limitMs: number, job: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(limitMs, () => resolve(undefined))
    job.then(resolve, reject).finally(cancel)
  })
}
