import { randomUUID } from 'node:crypto'
import { createReadStream, writeFileSync } from 'node:fs'
import { open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import type { ArgsOf } from '../../http/mount/protocol.ts'
import { keepOwner } from '../../storage/data-folder.ts'
import { MAX_TRANSFER_BYTES } from './limits.ts'

const RECORD = '.json'

/** Says that the first `size` bytes of the file `content` are to be written to the volume. */
export interface OutboxRecord extends ArgsOf<'write'> {
  content: string
  size: number
}

/** A file in the outbox, which is removed when its last user releases it. */
export class ContentFile {
  #users = 1

  constructor(readonly path: string) {
    writeFileSync(path, '', { mode: 0o600, flag: 'wx' })
  }

  get name(): string {
    return basename(this.path)
  }

  get isShared(): boolean {
    return this.#users > 1
  }

  retain(): this {
    this.#users++
    return this
  }

  release(): void {
    // If this fails, the next mount removes it.
    if (--this.#users === 0) rm(this.path).catch(() => {})
  }
}

/**
 * The folder that keeps changed files until the volume has them. A record gets its name only after it and its content
 * are on the disk. So whatever a power cut leaves, a record stands for a whole file, and content with none is never sent.
 */
export class Outbox {
  constructor(
    private readonly dataDir: string,
    readonly dir: string,
  ) {}

  newContent(): ContentFile {
    return new ContentFile(join(this.dir, randomUUID()))
  }

  async put(id: string, record: OutboxRecord): Promise<void> {
    const unnamed = join(this.dir, `${id}.new`)
    const content = join(this.dir, record.content)
    await Promise.all([flush(content), writeFile(unnamed, JSON.stringify(record), { mode: 0o600, flush: true })])
    // The next mount may not be root's.
    for (const path of [content, unnamed]) keepOwner(this.dataDir, path)
    await rename(unnamed, join(this.dir, id + RECORD))
    await flush(this.dir)
  }

  /** A record that came back after a power cut would bring back a file that has been changed or removed since. */
  async remove(id: string): Promise<void> {
    await rm(join(this.dir, id + RECORD), { force: true })
    await flush(this.dir)
  }

  /** The records by id. One that cannot be read is given as `undefined`. */
  async records(): Promise<Map<string, OutboxRecord | undefined>> {
    const records = new Map<string, OutboxRecord | undefined>()
    for (const name of await readdir(this.dir)) {
      if (!name.endsWith(RECORD)) continue
      const record = await readFile(join(this.dir, name), 'utf8')
        .then((text) => JSON.parse(text) as OutboxRecord)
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
    for (const name of await readdir(this.dir))
      if (!name.endsWith(RECORD) && !needed.has(name)) await rm(join(this.dir, name), { force: true })
  }

  /** Throws in place of ending early, so that the volume is never given part of a file as the whole. */
  async *contentOf({ content, size }: OutboxRecord, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const path = join(this.dir, content)
    let left = size
    const options = { end: size - 1, highWaterMark: MAX_TRANSFER_BYTES, signal }
    for await (const bytes of size === 0 ? [] : (createReadStream(path, options) as AsyncIterable<Buffer>)) {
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
