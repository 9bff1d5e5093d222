import { randomUUID } from 'node:crypto'
import { constants, createReadStream, writeFileSync } from 'node:fs'
import { copyFile, open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import type { ArgsOf } from '../gateways/mount/protocol.ts'
import { keepOwner } from '../storage/data-folder.ts'
import { MAX_TRANSFER_BYTES } from './limits.ts'
import { openWithin, withFile, type OpenFolder } from './open-folder.ts'

const RECORD = '.json'

/** Says that the first `size` bytes of the file `content` are to be written to the volume. */
export interface OutboxRecord extends ArgsOf<'write'> {
  content: string
  size: number
}

/** A file in the outbox, which is removed when its last user releases it. */
export class ContentFile {
  readonly name = randomUUID()
  private users = 1

  constructor(private readonly folder: OpenFolder) {
    writeFileSync(join(folder.fdPath, this.name), '', { mode: 0o600, flag: 'wx' })
  }

  /** For messages. */
  get path(): string {
    return join(this.folder.path, this.name)
  }

  /** Gives a descriptor for reading and writing. */
  open(): number {
    return openWithin(this.folder, this.name, constants.O_RDWR)
  }

  use<T>(use: (fdPath: string) => Promise<T>): Promise<T> {
    return withFile(this.folder, this.name, use)
  }

  copyTo(other: ContentFile): Promise<void> {
    return this.use((from) => other.use((to) => copyFile(from, to, constants.COPYFILE_FICLONE)))
  }

  get isShared(): boolean {
    return this.users > 1
  }

  retain(): this {
    this.users++
    return this
  }

  release(): void {
    // If this fails, the next mount removes it.
    if (--this.users === 0) rm(join(this.folder.fdPath, this.name)).catch(() => {})
  }
}

/**
 * The folder that keeps changed files until the volume has them. A record gets its name only after it and its content
 * are on the disk. So whatever a power cut leaves, a record stands for a whole file, and content with none is never sent.
 */
export class Outbox {
  constructor(
    private readonly dataDir: string,
    readonly folder: OpenFolder,
  ) {}

  newContent(): ContentFile {
    return new ContentFile(this.folder)
  }

  async put(id: string, record: OutboxRecord): Promise<void> {
    const { folder } = this
    const unnamed = join(folder.fdPath, `${id}.new`)
    await rm(unnamed, { force: true })
    await Promise.all([
      withFile(folder, record.content, flush),
      writeFile(unnamed, JSON.stringify(record), { mode: 0o600, flag: 'wx', flush: true }),
    ])
    // The next mount may not be root's.
    for (const name of [record.content, `${id}.new`]) keepOwner(this.dataDir, join(folder.path, name))
    await rename(unnamed, join(this.folder.fdPath, id + RECORD))
    await flush(this.folder.fdPath)
  }

  /** A record that came back after a power cut would bring back a file that has been changed or removed since. */
  async remove(id: string): Promise<void> {
    await rm(join(this.folder.fdPath, id + RECORD), { force: true })
    await flush(this.folder.fdPath)
  }

  /** The records by id. One that cannot be read is given as `undefined`. */
  async records(): Promise<Map<string, OutboxRecord | undefined>> {
    const records = new Map<string, OutboxRecord | undefined>()
    for (const name of await readdir(this.folder.fdPath)) {
      if (!name.endsWith(RECORD)) continue
      const record = await withFile(this.folder, name, (fdPath) => readFile(fdPath, 'utf8'))
        .then((text) => JSON.parse(text) as OutboxRecord)
        .then((found) => (typeof found.path === 'string' && /^[\w-]+$/.test(found.content) ? found : undefined))
        .catch(() => undefined)
      records.set(basename(name, RECORD), record)
    }
    return records
  }

  /** Removes all that no record needs. Only for when no draft is in use. */
  async sweep(): Promise<void> {
    const records = [...(await this.records()).values()]
    if (records.includes(undefined)) return
    const needed = new Set(records.map((record) => record?.content))
    for (const name of await readdir(this.folder.fdPath))
      if (!name.endsWith(RECORD) && !needed.has(name)) await rm(join(this.folder.fdPath, name), { force: true })
  }

  /** Throws in place of ending early, so that the volume is never given part of a file as the whole. */
  async *contentOf({ content, size }: OutboxRecord, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const path = join(this.folder.path, content)
    if (size === 0) return
    let left = size
    const options = { fd: openWithin(this.folder, content), end: size - 1, highWaterMark: MAX_TRANSFER_BYTES, signal }
    for await (const bytes of createReadStream(path, options) as AsyncIterable<Buffer>) {
      left -= bytes.length
      yield bytes
    }
    if (left > 0) throw new Error(`${path} has been cut short.`)
  }
}

export async function flush(path: string): Promise<void> {
  const file = await open(path)
  await file.sync().finally(() => file.close())
}
