export const EXIT = { done: 0, failed: 1, usage: 2, notFound: 3, unavailable: 4 } as const

/** Wrong usage is not among these: it is what the argument parsers refuse, before anything has been tried. */
export function exitStatusOf(error: unknown): number {
  const name = error instanceof Error ? error.name : undefined
  if (name === 'NotFoundError') return EXIT.notFound
  return name === 'UnavailableError' ? EXIT.unavailable : EXIT.failed
}

export function isUnavailable(error: unknown): boolean {
  return exitStatusOf(error) === EXIT.unavailable
}
