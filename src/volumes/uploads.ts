import { CID } from 'multiformats/cid'
import { fromString } from 'uint8arrays/from-string'
import { decoding } from '../access/signatures.ts'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import { finishing, InvalidInputError, NotFoundError, QuotaExceededError } from '../errors.ts'
import type { FileContent } from '../files/api.ts'
import { textOf } from '../records/author.ts'
import { toHex } from '../ring/hash.ts'
import type { Row } from '../tables/chunks.ts'
import type { Change, Draft } from '../tables/draft.ts'
import { keyRange } from '../tables/keys.ts'
import type { KeyRange, Tree } from '../tables/tree.ts'
import type { RingClock } from '../time/ring-clock.ts'
import { MAX_OPEN_UPLOADS, MAX_PART_CHECKSUM_CHARS, MAX_PARTS } from './limits.ts'
import { checkedMetadata } from './metadata.ts'
import { checkedTags } from './notes.ts'
import { checkCondition, checkKey, commitObject } from './object-commits.ts'
import { newObject } from './object-rows.ts'
import type { MetadataOptions, Tags, Upload, UploadPart, Uploads } from './objects-api.ts'
import * as pb from './pb/volumes.ts'
import { textAt, textChange } from './settings.ts'
import { FreedMeanwhileError, type VolumeStore } from './store.ts'

const TIME_DIGITS = 12
const RANDOM_BYTES = 10
/**
 * Stands for the pin of a file whose parts are under several. It matches no real pin, so a commit pins the whole file
 * again.
 */
const MIXED_PINS = ''

/** For each `UploadPart` that a caller has been given, its stored form and the id of its upload. */
const stored = new WeakMap<UploadPart, pb.Part & { id: string }>()

/**
 * Uploads in parts. Unfinished uploads have a table of their own, so that they are in no snapshot and no listing. Its
 * keys are `u/<id>` for an upload, `t/<id>` for its tags and `p/<id>/<number>` for a part. An id begins with the
 * upload's expiry time.
 */
export class UploadCalls implements Uploads {
  constructor(private readonly store: VolumeStore) {}

  async begin(...[key, { metadata, tags = {}, signal } = {}]: Parameters<Uploads['begin']>): Promise<Upload> {
    checkKey(key)
    const { store } = this
    const checked = checkedMetadata(metadata)
    const tagsText = Object.keys(checkedTags(tags)).length === 0 ? undefined : JSON.stringify(tags)
    // No row of the volume has the parts yet, so they last only as long as the pin that they are stored under. That pin
    // lasts at least one grace period, unless a prune moves them to a new pin. So the upload expires after that period.
    const { graceMs } = (await store.readingToWrite(signal)).state
    const upload = { key: fromString(key), createdAtMs: store.nowMs(), metadata: checked }
    const random = await store.table.host.withStore(signal, async ({ author }) => author.randomBytes(RANDOM_BYTES))
    const id = timeDigits(upload.createdAtMs + graceMs) + toHex(random)
    await this.commit(signal, async (tree) => {
      if ((await tree.count(unexpired(store))) >= MAX_OPEN_UPLOADS)
        throw new QuotaExceededError(`The volume has ${MAX_OPEN_UPLOADS} unfinished uploads. Complete or abort some.`)
      const expired = await expiredIn(tree, store.table.clock)
      const tagged = tagsText === undefined ? [] : [textChange(fromString(`t/${id}`), tagsText)]
      return [
        ...(await removalsIn(tree, expired)),
        ...tagged,
        { key: fromString(`u/${id}`), value: pb.Upload.encode(upload) },
      ]
    })
    return uploadOf(id, upload)
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<Upload> {
    return this.uploadIn(await this.rows(signal), id)
  }

  async list({ signal }: CallOptions = {}): Promise<Upload[]> {
    const uploads: Upload[] = []
    for await (const row of (await this.rows(signal)).rows(unexpired(this.store)))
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
    const pin = await this.store.garbage(signal)
    const { file, size } = await this.store.storeFile(content, pin, signal)
    const part = { file, pin, size, mtimeMs: this.store.nowMs(), metadata: checkedMetadata(metadata) }
    await this.commit(signal, async (tree) => {
      await this.uploadIn(tree, id)
      return [{ key: fromString(`p/${id}/${String(number).padStart(5, '0')}`), value: pb.Part.encode(part) }]
    })
    return partOf(id, number, part)
  }

  async parts(id: string, { signal }: CallOptions = {}): Promise<UploadPart[]> {
    const tree = await this.rows(signal)
    await this.uploadIn(tree, id)
    const parts: UploadPart[] = []
    for await (const row of tree.rows(keyRange({ prefix: `p/${id}/`, limit: MAX_PARTS })))
      parts.push(partOf(id, Number(textOf(row.key).slice(-5)), decoded(row, pb.Part)))
    return parts
  }

  async complete(
    ...[id, given, { metadata, checksums, onlyIf, signal } = {}]: Parameters<Uploads['complete']>
  ): ReturnType<Uploads['complete']> {
    const { store } = this
    const parts = Array.from(given ?? [], (part) => stored.get(part)).filter((part) => part?.id === id) as pb.Part[]
    if (parts.length === 0 || parts.length !== given.length || parts.length > MAX_PARTS)
      throw new InvalidInputError(
        `An upload is completed with 1 to ${MAX_PARTS} of its own parts, as "parts" gave them.`,
      )
    checkCondition(onlyIf)
    if (checksums !== undefined && (checksums.length !== parts.length || !checksums.every(isChecksum)))
      throw new InvalidInputError(
        `Give a checksum for each part, in up to ${MAX_PART_CHECKSUM_CHARS} characters of base64 or hex.`,
      )
    const rows = await this.rows(signal)
    const upload = await this.uploadIn(rows, id)
    const tagsText = await textAt(rows, fromString(`t/${id}`))
    const notes = {
      tags: tagsText === undefined ? undefined : decoding('The tags of an upload', () => JSON.parse(tagsText) as Tags),
      parts: parts.map(({ size }, index) => ({ size, ...(checksums && { checksum: checksums[index] }) })),
    }
    const checked = checkedMetadata(metadata ?? upload.metadata)
    const pin = await store.pin(signal)
    let receipt: Receipt | undefined
    const cid = await store.files.join(
      parts.map(({ file, size }) => ({ cid: CID.decode(file), sizeBytes: size })),
      { pin, w: store.access.w, signal, onReceipt: (worst) => (receipt = worst) },
    )
    const item = {
      ...newObject(upload.key, store.nowMs()),
      size: parts.reduce((total, { size }) => total + size, 0),
      file: cid.bytes,
      pin: parts.every((part) => part.pin === pin) ? pin : MIXED_PINS,
      metadata: checked,
    }
    const committing = commitObject(store, async () => ({ item, notes }), { receipt, onlyIf, signal }).catch(
      (error: unknown) => {
        // Completing it again would not bring its parts back.
        if (!(error instanceof FreedMeanwhileError)) throw error
        throw Object.assign(new NotFoundError('The parts of this upload have been freed. Begin it again.'), {
          code: 'ENOENT',
        })
      },
    )
    return finishing(committing, async (object) => {
      // The object is written, and the caller must hear that. An upload that cannot be ended now expires by itself.
      await this.commit(undefined, (tree) => removalsIn(tree, rangesOf(id))).catch(() => {})
      return object
    })
  }

  abort(id: string, { signal }: CallOptions = {}): Promise<Receipt> {
    return this.commit(signal, async (tree) => {
      await this.uploadIn(tree, id)
      return removalsIn(tree, rangesOf(id))
    })
  }

  /** A handle that has set `w` writes while hosts are out of reach, and an upload is a write. */
  private async rows(signal: AbortSignal | undefined): Promise<Tree> {
    const { allowStale, w } = this.store.access
    return (await this.store.uploads.read(signal, { allowStale: allowStale === true || w !== undefined, w })).rows
  }

  private async commit(signal: AbortSignal | undefined, edit: (tree: Tree) => Promise<Change[]>): Promise<Receipt> {
    const { w } = this.store.access
    const run = async (draft: Draft): Promise<void> => draft.change(await edit(await draft.rows()))
    return (await this.store.uploads.commit(signal, run, { w, proven: w === undefined })).receipt
  }

  private async uploadIn(tree: Tree, id: string): Promise<Upload> {
    const row = await tree.get(fromString(`u/${id}`))
    const upload = row && uploadOf(id, decoded(row, pb.Upload))
    if (upload !== undefined && upload.expiresAtMs >= this.store.nowMs()) return upload
    const message = 'There is no such upload. It may have been completed or aborted, or have expired.'
    throw Object.assign(new NotFoundError(message), { code: 'ENOENT' })
  }
}

/** The CIDs of the parts that may yet be completed. */
export async function filesOfOpenUploads(store: VolumeStore, signal: AbortSignal | undefined): Promise<Uint8Array[]> {
  const { rows } = await store.uploads.read(signal)
  const files: Uint8Array[] = []
  for await (const row of rows.rows(unexpired(store, 'p/'))) files.push(decoded(row, pb.Part).file)
  return files
}

/** The rows of the oldest uploads, as far as it is proven that they have expired. */
async function expiredIn(tree: Tree, clock: RingClock): Promise<KeyRange[]> {
  let last: string | undefined
  for await (const row of tree.rows(keyRange({ prefix: 'u/', limit: MAX_OPEN_UPLOADS }))) {
    const { id, createdAtMs, expiresAtMs } = uploadOf(textOf(row.key).slice(2), decoded(row, pb.Upload))
    if (clock.provenAgeMs(createdAtMs) <= expiresAtMs - createdAtMs) break
    last = id
  }
  if (last === undefined) return []
  // "~" comes after every character of a key.
  return ['u/', 't/', 'p/'].map((prefix) => keyRange({ prefix, lt: `${prefix}${last}~`, limit: MAX_PARTS }))
}

function isChecksum(text: unknown): boolean {
  return typeof text === 'string' && text.length <= MAX_PART_CHECKSUM_CHARS && /^[\w+/=-]*$/.test(text)
}

function timeDigits(atMs: number): string {
  return Math.floor(atMs).toString(16).padStart(TIME_DIGITS, '0')
}

function unexpired(store: VolumeStore, prefix = 'u/'): KeyRange {
  return keyRange({ prefix, gte: prefix + timeDigits(store.nowMs()) })
}

function rangesOf(id: string): KeyRange[] {
  return [`u/${id}`, `t/${id}`, `p/${id}/`].map((prefix) => keyRange({ prefix }))
}

async function removalsIn(tree: Tree, ranges: KeyRange[]): Promise<Change[]> {
  const changes: Change[] = []
  for (const range of ranges) for await (const { key } of tree.rows(range)) changes.push({ key: new Uint8Array(key) })
  return changes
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
