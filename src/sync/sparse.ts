import { ftruncateSync, writeSync } from 'node:fs'

/** The usual block of a file system, and so the smallest hole. */
const ZEROS = Buffer.alloc(4096)

/**
 * Fills a new file from its start, and skips the blocks that are all zeros. They read as zeros all the same, and take no
 * room, so a disk image that is mostly empty stays small.
 */
export function sparseWriter(descriptor: number): (bytes: Uint8Array) => void {
  let position = 0
  return (bytes) => {
    let done = 0
    function writeUpTo(end: number): void {
      while (done < end) done += writeSync(descriptor, bytes, done, end - done, position + done)
    }
    for (let start = 0, end = 0; start < bytes.length; start = end) {
      end = Math.min(bytes.length, start + ZEROS.length - ((position + start) % ZEROS.length))
      if (bytes[start] !== 0 || ZEROS.compare(bytes, start, end, 0, end - start) !== 0) continue
      writeUpTo(start)
      done = end
    }
    // Skipping does not make a file longer.
    if (done === bytes.length) ftruncateSync(descriptor, position + done)
    writeUpTo(bytes.length)
    position += bytes.length
  }
}
