import { createHash } from 'node:crypto'
import bencode from 'bencode'
import QuickLRU from 'quick-lru'
import { contentOf, sendContent, type Content } from '../web/content.ts'
import type { Exchange } from '../web/exchange.ts'
import { HttpError } from '../web/http-error.ts'
import { dispositionOf } from '../web/url-paths.ts'
import { TORRENT } from './limits.ts'

/** Makes torrents that name no tracker, and have the file's own address as their web seed. */
export class Torrents {
  /** Hashing means reading the whole file. */
  private readonly pieces = new QuickLRU<string, Buffer>({ maxSize: TORRENT.remembered })

  async send(exchange: Exchange, name: string, content: Content): Promise<void> {
    const { size, etag } = content
    if (size === 0) throw new HttpError(400, 'A torrent cannot be made of an empty file.')
    const scheme = exchange.header('x-forwarded-proto') === 'https' ? 'https' : 'http'
    const origin = URL.parse(`${scheme}://${exchange.header('host') ?? ''}`)?.origin
    if (origin === undefined) throw new HttpError(400, 'The web seed is made from the Host header, and there is none.')

    let pieceBytes = TORRENT.leastPieceBytes
    while (size > pieceBytes * TORRENT.pieces && pieceBytes < TORRENT.mostPieceBytes) pieceBytes *= 2
    const pieces = this.pieces.get(etag) ?? (await hashPieces(exchange, content, pieceBytes))
    this.pieces.set(etag, pieces)
    const torrent = bencode.encode({
      info: { name, length: size, 'piece length': pieceBytes, pieces },
      'url-list': [origin + exchange.rawPath.replace(/(?<!\/)\/+$/, '')],
    })
    await sendContent(exchange, contentOf(torrent, { etag: `${etag}.torrent` }), {
      'content-type': 'application/x-bittorrent',
      'content-disposition': dispositionOf('attachment', `${name}.torrent`),
      'cache-control': 'no-cache',
    })
  }
}

async function hashPieces(exchange: Exchange, content: Content, pieceBytes: number): Promise<Buffer> {
  await exchange.waitForTransferSlot()
  const digests: Buffer[] = []
  let [hash, room] = [createHash('sha1'), pieceBytes]
  for await (let chunk of content.read({ signal: exchange.signal })) {
    while (chunk.length >= room) {
      digests.push(hash.update(chunk.subarray(0, room)).digest())
      chunk = chunk.subarray(room)
      ;[hash, room] = [createHash('sha1'), pieceBytes]
    }
    hash.update(chunk)
    room -= chunk.length
  }
  return Buffer.concat(room < pieceBytes ? [...digests, hash.digest()] : digests)
}
