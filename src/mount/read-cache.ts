import QuickLRU from 'quick-lru'
import type { MountEntry } from '../gateways/mount/protocol.ts'
import { PIECES } from './limits.ts'
import type { VolumeClient } from './volume-client.ts'

type Version = Pick<MountEntry, 'path' | 'version' | 'size'>

/** Reads files from the volume. A version never changes, so its pieces can be kept and are never mixed with another's. */
export class ReadCache {
  // It holds up to twice its `maxSize`.
  private readonly kept = new QuickLRU<string, Promise<Buffer>>({ maxSize: PIECES.kept / 2 })

  constructor(private readonly remote: VolumeClient) {}

  async read(file: Version, offset: number, length: number): Promise<Buffer> {
    const end = Math.min(file.size, offset + length)
    const parts: Buffer[] = []
    for (let at = offset; at < end; at += parts.at(-1)!.length) {
      const index = Math.floor(at / PIECES.bytes)
      const start = index * PIECES.bytes
      const piece = this.piece(file, index)
      if (at === start && this.kept.has(keyOf(file, index - 1))) this.fetchAhead(file, index)
      parts.push((await piece).subarray(at - start, end - start))
    }
    return parts.length === 1 ? parts[0]! : Buffer.concat(parts)
  }

  private fetchAhead(file: Version, index: number): void {
    for (let next = index + 1; next <= index + PIECES.ahead && next * PIECES.bytes < file.size; next++)
      void this.piece(file, next)
  }

  private piece(file: Version, index: number): Promise<Buffer> {
    const key = keyOf(file, index)
    let piece = this.kept.get(key)
    if (piece !== undefined) return piece
    const { path, version, size } = file
    const start = index * PIECES.bytes
    piece = this.remote.read({ path, version, start, end: Math.min(size, start + PIECES.bytes) - 1 })
    piece.catch(() => this.kept.delete(key))
    this.kept.set(key, piece)
    return piece
  }
}

function keyOf({ version }: Version, index: number): string {
  return `${version} ${index}`
}
