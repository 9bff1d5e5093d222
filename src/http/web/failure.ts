import type { OutgoingHttpHeaders } from 'node:http'
import { messageOf } from '../../errors.ts'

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

export function asHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error
  return new HttpError(STATUSES[error instanceof Error ? error.name : ''] ?? 500, messageOf(error))
}

/** The code that a volume's error has in common with `node:fs`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined
}
