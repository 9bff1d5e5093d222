import type { OutgoingHttpHeaders } from 'node:http'
import { codeOf, lacksCopies, messageOf, NotFoundError, OutcomeUnknownError } from '../errors.ts'

/** A refusal that the gateway itself has decided on. */
export class HttpError extends Error {
  override readonly name: string = 'HttpError'

  constructor(
    readonly status: number,
    message: string,
    readonly headers: OutgoingHttpHeaders = {},
  ) {
    super(message)
  }
}

const STATUSES: Record<string, number> = {
  InvalidInputError: 400,
  NotAuthorizedError: 403,
  NotFoundError: 404,
  TooLargeError: 413,
  UnavailableError: 503,
  QuotaExceededError: 507,
}

export function asHttpError(error: unknown, command = 'start'): HttpError {
  if (error instanceof HttpError) return error
  // Clients take a 503 to mean that nothing was done, and a 500 to mean that it may have been.
  if (error instanceof OutcomeUnknownError)
    return new HttpError(500, `${error.message} Read what is there before you write again.`)
  const advice = lacksCopies(error) ? ` To accept fewer copies, give --min-copies to "ringstore ${command}".` : ''
  return new HttpError(STATUSES[error instanceof Error ? error.name : ''] ?? 500, messageOf(error) + advice)
}

/** Whether a volume, or a path in one, is not there. Data that the ring has lost is also "not found", with another code or none. */
export function isAbsence(error: unknown): boolean {
  return error instanceof NotFoundError && ['ENOENT', 'EREMOVED'].includes(codeOf(error) ?? '')
}

/**
 * The HTTP error for a failed call on a volume. The library says "not found" also of data that the ring has lost. A
 * syncing client would take a 404 for a deletion, and delete its own copy. So lost data is a 500.
 */
export function asVolumeError(error: unknown, command?: string): HttpError {
  return error instanceof NotFoundError && !isAbsence(error)
    ? new HttpError(500, error.message)
    : asHttpError(error, command)
}
