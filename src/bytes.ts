/**
 * The same bytes, over a plain `ArrayBuffer`. `Blob`, `Response` and Web Crypto refuse shared memory, so the library
 * gives out only these. It copies nothing unless the memory is shared.
 */
export function unshared(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  return bytes.buffer instanceof ArrayBuffer ? (bytes as Uint8Array<ArrayBuffer>) : new Uint8Array(bytes)
}
