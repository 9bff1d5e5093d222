import QuickLRU from 'quick-lru'
import { note, shownText } from '../cli/output.ts'
import { WARNINGS } from './limits.ts'

/** An error that a program is to get, by its code. Any other error becomes EIO. */
export class Refusal extends Error {
  override readonly name = 'Refusal'

  constructor(
    readonly code: string,
    message = code,
  ) {
    super(message)
  }
}

const warned = new QuickLRU<string, true>({ maxSize: WARNINGS.remembered, maxAge: WARNINGS.quietMs })

/** A program gets only a code, so the cause is printed here. Programs try again and again, so each is printed once in a while. */
export function warn(message: string): void {
  if (warned.has(message)) return
  warned.set(message, true)
  note(`warning: ${shownText(message)}`)
}
