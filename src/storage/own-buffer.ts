/**
 * The same bytes in a buffer of exactly their size, copied if need be. IndexedDB and a message to a worker both copy a
 * view's whole buffer, however small the view is.
 */
export function withOwnBuffer(bytes: Uint8Array): Uint8Array {
  return bytes.byteLength === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes)
}
