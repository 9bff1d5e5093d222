import QuickLRU from 'quick-lru'
import { WARNINGS } from './limits.ts'

export type Warn = (message: string) => void

/**
 * A program that uses the mount gets only an error code, so the cause goes to whoever runs the mount. Programs retry
 * again and again, and would flood the log. So the same warning is passed on only once in a while.
 */
export function throttledWarnings(onNote: (message: string) => void): Warn {
  const recent = new QuickLRU<string, true>({ maxSize: WARNINGS.remembered, maxAge: WARNINGS.quietMs })
  return (message) => {
    if (recent.has(message)) return
    recent.set(message, true)
    onNote(`warning: ${message}`)
  }
}
