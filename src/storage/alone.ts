/** The bytes with a buffer to themselves. IndexedDB and a message to a worker both copy the whole of a view's buffer. */
export function alone(bytes: Uint8Array): Uint8Array {
  return bytes.byteLength === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes)
}
