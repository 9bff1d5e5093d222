import { randomBytes } from '@libp2p/crypto'
import { CID } from 'multiformats/cid'
import { fromString } from 'uint8arrays/from-string'
import { decoding } from '../access/signatures.ts'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import { InvalidInputError, NotFoundError, QuotaExceededError } from '../errors.ts'
import type { FileContent } from '../files/api.ts'
import { textOf } from '../records/author.ts'
import { toHex } from '../ring/hash.ts'
import type { Row } from '../tables/chunks.ts'
import type { Change } from '../tables/draft.ts'
import { keyRange } from '../tables/keys.ts'
import type { KeyRange, Tree } from '../tables/tree.ts'
import { MAX_OPEN_UPLOADS, MAX_PARTS } from './limits.ts'
import { checkedMetadata } from './metadata.ts'
import { newObject } from './object-rows.ts'
import type { MetadataOptions, Upload, UploadPart, Uploads } from './objects-api.ts'
import { checkKey, commitObject } from './objects.ts'
import * as pb from './pb/volumes.ts'
import type { VolumeStore } from './store.ts'

const TIME_DIGITS = 12
const RANDOM_BYTES = 10
/** It is no generation's pin, so a commit pins the whole file again. */
const MIXED_PINS = ''

/** Where each part that has been given out is stored. */
const stored = new WeakMap<UploadPart, pb.Part & { id: string }>()

/** Unfinished uploads have a table of their own, so that they are in no snapshot and no listing. */
export class UploadCalls implements Uploads {
  constructor(private readonly store: VolumeStore) {}

  async begin(key: string, { metadata, signal }: MetadataOptions = {}): Promise<Upload> {
    checkKey(key)
    const upload = { key: fromString(key), createdAtMs: Date.now(), metadata: checkedMetadata(metadata) }
    // No pin that a part goes under can end sooner than this.
    const { graceMs } = await this.store.state(signal)
    const id = timeDigits(upload.createdAtMs + graceMs) + toHex(randomBytes(RANDOM_BYTES))
    await this.commit(signal, async (tree) => {
      if ((await tree.count(unexpired())) >= MAX_OPEN_UPLOADS)
        throw new QuotaExceededError(`The volume has ${MAX_OPEN_UPLOADS} unfinished uploads. Complete or abort some.`)
      const expired = ['u/', 'p/'].map((prefix) =>
        keyRange({ prefix, lt: prefix + timeDigits(Date.now()), limit: MAX_PARTS }),
      )
      return [...(await removalsIn(tree, expired)), { key: fromString(`u/${id}`), value: pb.Upload.encode(upload) }]
    })
    return uploadOf(id, upload)
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<Upload> {
    return uploadIn(await this.rows(signal), id)
  }

  async list({ signal }: CallOptions = {}): Promise<Upload[]> {
    const uploads: Upload[] = []
    for await (const row of (await this.rows(signal)).rows(unexpired()))
      uploads.push(uploadOf(textOf(row.key).slice(2), decoded(row, pb.Upload)))
    return uploads
  }

  async putPart(
    id: string,
    number: number,
    content: FileContent,
    { metadata, signal }: MetadataOptions = {},
  ): Promise<UploadPart> {
    if (!Number.isInteger(number) || number < 1 || number > MAX_PARTS)
      throw new InvalidInputError(`A part's number is a whole number from 1 to ${MAX_PARTS}.`)
    await this.get(id, { signal })
    const pin = await this.store.litter(signal)
    const { file, size } = await this.store.storeFile(content, pin, signal)
    const part = { file, pin, size, mtimeMs: Date.now(), metadata: checkedMetadata(metadata) }
    await this.commit(signal, async (tree) => {
      await uploadIn(tree, id)
      return [{ key: fromString(`p/${id}/${String(number).padStart(5, '0')}`), value: pb.Part.encode(part) }]
    })
    return partOf(id, number, part)
  }

  async parts(id: string, { signal }: CallOptions = {}): Promise<UploadPart[]> {
    const tree = await this.rows(signal)
    await uploadIn(tree, id)
    const parts: UploadPart[] = []
    for await (const row of tree.rows(keyRange({ prefix: `p/${id}/`, limit: MAX_PARTS })))
      parts.push(partOf(id, Number(textOf(row.key).slice(-5)), decoded(row, pb.Part)))
    return parts
  }

  async complete(
    id: string,
    given: UploadPart[],
    { metadata, signal }: MetadataOptions = {},
  ): ReturnType<Uploads['complete']> {
    const { store } = this
    const parts = Array.from(given ?? [], (part) => stored.get(part)).filter((part) => part?.id === id) as pb.Part[]
    if (parts.length === 0 || parts.length !== given.length || parts.length > MAX_PARTS)
      throw new InvalidInputError(
        `An upload is completed with 1 to ${MAX_PARTS} of its own parts, as "parts" gave them.`,
      )
    const upload = await this.get(id, { signal })
    const said = checkedMetadata(metadata ?? upload.metadata)
    const pin = await store.pin(signal)
    let receipt: Receipt | undefined
    const cid = await store.files.join(
      parts.map(({ file, size }) => ({ cid: CID.decode(file), sizeBytes: size })),
      { pin, signal, onReceipt: (worst) => (receipt = worst) },
    )
    const item = {
      ...newObject(upload.key),
      size: parts.reduce((total, { size }) => total + size, 0),
      file: cid.bytes,
      pin: parts.every((part) => part.pin === pin) ? pin : MIXED_PINS,
      metadata: said,
    }
    const object = await commitObject(store, () => item, { receipt, signal })
    await this.commit(signal, (tree) => removalsIn(tree, rangesOf(id)))
    return object
  }

  abort(id: string, { signal }: CallOptions = {}): Promise<Receipt> {
    return this.commit(signal, async (tree) => {
      await uploadIn(tree, id)
      return removalsIn(tree, rangesOf(id))
    })
  }

  private async rows(signal: AbortSignal | undefined): Promise<Tree> {
    return (await this.store.uploads.read(signal)).rows
  }

  private async commit(signal: AbortSignal | undefined, edit: (tree: Tree) => Promise<Change[]>): Promise<Receipt> {
    return (await this.store.uploads.commit(signal, async (draft) => draft.change(await edit(await draft.rows()))))
      .receipt
  }
}

function timeDigits(atMs: number): string {
  return Math.floor(atMs).toString(16).padStart(TIME_DIGITS, '0')
}

function unexpired(): KeyRange {
  return keyRange({ prefix: 'u/', gte: `u/${timeDigits(Date.now())}` })
}

function rangesOf(id: string): KeyRange[] {
  return [keyRange({ prefix: `u/${id}` }), keyRange({ prefix: `p/${id}/` })]
}

async function removalsIn(tree: Tree, ranges: KeyRange[]): Promise<Change[]> {
  const changes: Change[] = []
  for (const range of ranges) for await (const { key } of tree.rows(range)) changes.push({ key: new Uint8Array(key) })
  return changes
}

async function uploadIn(tree: Tree, id: string): Promise<Upload> {
  const row = await tree.get(fromString(`u/${id}`))
  const upload = row && uploadOf(id, decoded(row, pb.Upload))
  if (upload !== undefined && upload.expiresAtMs >= Date.now()) return upload
  const message = 'There is no such upload. It may have been completed or aborted, or have expired.'
  throw Object.assign(new NotFoundError(message), { code: 'ENOENT' })
}

function decoded<T>({ cells }: Row, codec: { decode(bytes: Uint8Array): T }): T {
  return decoding('The record of an upload', () => codec.decode(cells[0]!.value))
}

function uploadOf(id: string, { key, createdAtMs, metadata }: pb.Upload): Upload {
  const expiresAtMs = Number.parseInt(id.slice(0, TIME_DIGITS), 16)
  return { id, key: textOf(key), createdAtMs, expiresAtMs, metadata: Object.fromEntries(metadata) }
}

function partOf(id: string, number: number, part: pb.Part): UploadPart {
  const shown = { number, size: part.size, mtimeMs: part.mtimeMs, metadata: Object.fromEntries(part.metadata) }
  stored.set(shown, { ...part, id })
  return shown
}
