import { createHash } from 'node:crypto'
import * as dagPb from '@ipld/dag-pb'
import { pipe } from 'it-pipe'
import type { CID } from 'multiformats/cid'
import { writeCar } from '../../car/format.ts'
import { selectedBlocks, type Selection } from '../../car/select.ts'
import type { Ringstore } from '../../index.ts'
import { contentOf, sendContent, answeredByConditions } from '../../web/content.ts'
import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import { dispositionOf } from '../../web/url-paths.ts'

// The answers that a client can check for itself.

/** What a path under a root leads to. */
export interface ResolvedPath {
  root: CID
  path: string
  cid: CID
  /** The blocks on the way to it. */
  proof: CID[]
  headers: Record<string, string>
}

export async function sendBlock(
  exchange: Exchange,
  { blocks }: Ringstore,
  { cid, headers }: ResolvedPath,
): Promise<void> {
  const bytes = await blocks.get(cid, { signal: exchange.signal })
  await sendContent(exchange, contentOf(bytes, { etag: `${cid.toString()}.raw` }), {
    ...headers,
    'content-type': 'application/vnd.ipld.raw',
    'content-disposition': dispositionOf('attachment', exchange.query.get('filename') || `${cid.toString()}.bin`),
  })
}

export async function sendCar(
  exchange: Exchange,
  node: Ringstore,
  { root, path, cid, proof, headers }: ResolvedPath,
): Promise<void> {
  const { query, signal } = exchange
  const under = await scopeOf(exchange, node, cid)
  const repeats = query.get('car-dups') === 'y' || /\bdups=y\b/.test(exchange.header('accept') ?? '')
  const variant = createHash('sha256')
    .update(JSON.stringify([path, under, repeats]))
    .digest('hex')
  const etag = `${root.toString()}.car.${variant.slice(0, 16)}`
  if (answeredByConditions(exchange, { etag }, headers)) return
  // A HEAD fetches nothing else, and has to say if the block is missing.
  if (exchange.method === 'HEAD') await node.blocks.get(cid, { signal })
  else await exchange.waitForTransferSlot()

  const selections = [...proof.map((step): Selection => ({ cid: step, under: 'block' })), { cid, under }]
  const described = {
    ...headers,
    etag: `"${etag}"`,
    'accept-ranges': 'none',
    'content-type': `application/vnd.ipld.car; version=1; order=dfs${repeats ? '; dups=y' : ''}`,
    'content-disposition': dispositionOf('attachment', query.get('filename') || `${cid.toString()}.car`),
  }
  await pipe(
    selectedBlocks(node.blocks, selections, { repeats, signal }),
    (blocks) => writeCar(root, blocks),
    (chunks) => exchange.stream(200, described, chunks),
  )
}

async function scopeOf({ query, signal }: Exchange, { files }: Ringstore, cid: CID): Promise<Selection['under']> {
  const scope = query.get('dag-scope') ?? (query.has('entity-bytes') ? 'entity' : 'all')
  if (scope === 'all' || scope === 'block') return scope
  if (scope !== 'entity') throw new HttpError(400, 'The dag-scope is block, entity or all.')
  const [, from, to] = /^(-?\d+):(-?\d+|\*)$/.exec(query.get('entity-bytes') ?? '0:*') ?? []
  if (from === undefined) throw new HttpError(400, 'The entity-bytes are FROM:TO, such as 0:1023 or -1024:*.')
  if (cid.code !== dagPb.code) return 'block'
  const found = await files.stat(cid, { signal })
  if (found.type !== 'file') return 'shards'
  const placeOf = (text: string): number => Number(text) + (Number(text) < 0 ? found.sizeBytes : 0)
  return { start: placeOf(from), end: to === '*' ? found.sizeBytes : placeOf(to!) + 1 }
}
