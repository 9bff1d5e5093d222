import { createHash } from 'node:crypto'
import { appendFileSync, createReadStream, existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import type { VolumeInfo } from '../../index.ts'

/** What `lstat` says of an entry. The time of change shows an edit that has put the other time back. */
export interface Stamp {
  size: number
  mode: number
  mtimeMs: number
  ctimeMs: number
}

/** An entry as it was when the folder and the volume last agreed on it. */
export interface Seen extends Stamp {
  /** The volume's version. It is empty if the volume has this content only as a conflict copy, or a pull is not done with it. */
  version: string
  /** The volume's mode, which may differ. A folder that a pull is not done with has none. */
  volumeMode?: number | undefined
  /** The path of that conflict copy. */
  copy?: string | undefined
  /** What was mounted on this folder. */
  mount?: string | undefined
  /** Of the content, or of a link's target. */
  hash: string
}

/** Lines that are written together. If a kill loses them, the next run compares those files and finds them equal. */
const LINES_PER_WRITE = 256

/**
 * What one folder has seen of one volume, as lines of JSON of which the last for a key stands. It is kept in the node's
 * data folder, so a folder that is pushed may be read-only, and one that is pulled holds nothing but the volume's files.
 */
export class SeenFile {
  readonly entries = new Map<string, Seen>()
  readonly #path: string
  #unwritten: string[] = []
  #lines = 0

  /** Another folder at the same path has seen nothing, so `folder` has to tell them apart. */
  constructor(
    dataDir: string,
    folder: string,
    { id, createdAtMs }: VolumeInfo,
    private readonly readOnly: boolean,
  ) {
    const name = createHash('sha256').update(`${id} ${createdAtMs} ${folder}`).digest('hex').slice(0, 32)
    this.#path = join(dataDir, 'folders', `${name}.jsonl`)
  }

  async load(): Promise<void> {
    if (!existsSync(this.#path)) return
    for await (const line of createInterface(createReadStream(this.#path))) {
      const [key, seen] = parsed(line)
      if (key === undefined) continue
      this.#lines++
      if (seen) this.entries.set(key, seen)
      else this.entries.delete(key)
    }
  }

  set(key: string, seen: Seen | undefined): void {
    if (seen === undefined) this.entries.delete(key)
    else this.entries.set(key, seen)
    if (this.readOnly) return
    this.#lines++
    if (this.#unwritten.push(JSON.stringify([key, seen])) >= LINES_PER_WRITE) this.#write(this.#path)
  }

  flush(): void {
    this.#write(this.#path)
  }

  /** Once most of the lines are out of date, the file is written anew. */
  close(): void {
    if (this.readOnly) return
    this.flush()
    if (this.#lines <= 2 * this.entries.size) return
    const fresh = `${this.#path}.${process.pid}`
    writeFileSync(fresh, '', { mode: 0o600 })
    for (const entry of this.entries)
      if (this.#unwritten.push(JSON.stringify(entry)) >= LINES_PER_WRITE) this.#write(fresh)
    this.#write(fresh)
    renameSync(fresh, this.#path)
  }

  #write(path: string): void {
    if (this.#unwritten.length === 0) return
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
    // The first line break ends a line that was cut short.
    appendFileSync(path, `\n${this.#unwritten.join('\n')}`, { mode: 0o600 })
    this.#unwritten = []
  }
}

/** A damaged line is passed over. That is safe, as nothing that is not known to have been seen is replaced. */
function parsed(line: string): [string?, (Seen | null)?] {
  try {
    const value: unknown = JSON.parse(line)
    return Array.isArray(value) && typeof value[0] === 'string' ? (value as [string, Seen | null]) : []
  } catch {
    return []
  }
}
