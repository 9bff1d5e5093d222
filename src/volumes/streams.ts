/** Not every browser has `ReadableStream.from`. */
export function readableOf(pieces: AsyncGenerator<Uint8Array<ArrayBuffer>>): ReadableStream<Uint8Array<ArrayBuffer>> {
  return new ReadableStream<Uint8Array<ArrayBuffer>>(
    {
      async pull(controller) {
        const { done, value } = await pieces.next()
        if (done === true) controller.close()
        else controller.enqueue(value)
      },
      async cancel() {
        await pieces.return(undefined)
      },
    },
    { highWaterMark: 0 },
  )
}

/** A stream that feeds `consume`. The stream fails if `consume` does, and closes only when `consume` has finished. */
export function writableInto<Piece>(
  consume: (pieces: ReadableStream<Piece>) => Promise<unknown>,
): WritableStream<Piece> {
  const { readable, writable } = new TransformStream<Piece, Piece>()
  const writer = writable.getWriter()
  let consumed: Promise<unknown>
  return new WritableStream<Piece>({
    start(controller) {
      consumed = consume(readable)
      consumed.catch((error: unknown) => {
        controller.error(error)
        // `consume` failed before it began to read, so a pending write would wait for ever. Cancelling ends that write.
        if (!readable.locked) readable.cancel(error).catch(() => {})
      })
    },
    // A write fails when `consume` has failed, so it reports the error of `consume`, which names the cause.
    async write(piece) {
      // The caller may fill its buffer again once this resolves, which can be before the consumer has looked at it.
      await writer.write(piece instanceof Uint8Array ? (new Uint8Array(piece) as Piece) : piece).catch(() => consumed)
    },
    async close() {
      await writer.close().catch(() => {})
      await consumed
    },
    abort: (reason: unknown) => writer.abort(reason ?? new DOMException('The write was aborted.', 'AbortError')),
  })
}
