import { InvalidInputError, UnavailableError } from '../errors.ts'
import type { Key } from '../storage/engine.ts'
import { MAX_DATE_SKEW_MS } from '../time/limits.ts'
import { describeOffset } from '../time/words.ts'
import type { Parts } from './parts.ts'
import type { PutRequest } from './pb/dhash.ts'

/**
 * Refuses a record from a writer whose time is far from this host's, since its new versions are dated by that time.
 * The writer's time is judged, and not the versions' own dates, so that a reader can still write an old record back.
 */
export async function checkDates(
  { clock, kinds }: Pick<Parts, 'clock' | 'kinds'>,
  key: Key,
  { state, writerMs }: Pick<PutRequest, 'state' | 'writerMs'>,
): Promise<void> {
  const kind = kinds.of(key)
  if (kind.hasBody) return
  const offsetMs = (): number => (writerMs ?? 0) - clock.wallMs()
  const isNear = (): boolean => Math.abs(offsetMs()) <= MAX_DATE_SKEW_MS
  if (!isNear()) {
    // It may be this host that has slept, or has yet to hear that the ring's time was put right.
    clock.doubt()
    await clock.synced()
  }
  if (!isNear()) {
    throw new InvalidInputError(
      `The writer's clock is ${describeOffset(offsetMs())} this host's. Retry, and if it fails again, set the clock that is wrong.`,
    )
  }
  kind.checkWrite?.(state, clock.wallMs())
}

/** A write that was long on its way, as when a machine slept meanwhile, is refused for its date though no clock is wrong. */
export function explainRefusal(error: unknown, { clock }: Pick<Parts, 'clock'>, sentAtMs: number): unknown {
  const wasLate = error instanceof InvalidInputError && clock.wallMs() - sentAtMs > MAX_DATE_SKEW_MS
  return wasLate ? new UnavailableError('got the write too late') : error
}
