/** An error that a program is to get, by its code. Any other error becomes EIO. */
export class ErrnoError extends Error {
  override readonly name = 'Refusal'

  constructor(
    readonly code: string,
    message = code,
  ) {
    super(message)
  }
}
