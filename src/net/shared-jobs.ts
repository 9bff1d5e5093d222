/** Joins the job of this name if it is under way, and otherwise starts it. */
export function shared<T>(jobs: Map<string, Promise<T>>, name: string, start: () => Promise<T>): Promise<T> {
  const job = jobs.get(name) ?? start().finally(() => jobs.delete(name))
  jobs.set(name, job)
  return job
}
