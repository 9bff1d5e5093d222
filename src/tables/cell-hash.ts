// The hash by which an attestation names a cell. A large batch takes one for each row, so its input is put together in a
// buffer that is used again.

import { KiB } from '../limits.ts'
import { sha256Hex } from '../ring/hash.ts'
import type { Cell, Dot } from './pb/tables.ts'

const NUMBERS_BYTES = 4 * 8
const LENGTH_BYTES = 4
const scratch = new DataView(new ArrayBuffer(16 * KiB))

/** As hex. A cell that has been brought back or moved has the hash that it had when it was written. */
export function hashOfCell({ key, cell }: { key: Uint8Array; cell: Cell & { dot: Dot } }): string {
  const { value, block, file, rows, writtenAs } = cell
  const { actor, counter, atMs, dateMs = atMs } = writtenAs?.dot ?? cell.dot
  const parts = [writtenAs?.key ?? key, actor, value, block, file, rows?.id]
  let length = NUMBERS_BYTES
  for (const part of parts) length += LENGTH_BYTES + (part?.length ?? 0)
  const view = length <= scratch.byteLength ? scratch : new DataView(new ArrayBuffer(length))
  const bytes = new Uint8Array(view.buffer, 0, length)
  view.setFloat64(0, counter)
  view.setFloat64(8, atMs)
  view.setFloat64(16, dateMs)
  view.setFloat64(24, rows?.count ?? 0)
  let at = NUMBERS_BYTES
  for (const part of parts) {
    view.setInt32(at, part?.length ?? -1)
    if (part !== undefined) bytes.set(part, at + LENGTH_BYTES)
    at += LENGTH_BYTES + (part?.length ?? 0)
  }
  return sha256Hex(bytes)
}
