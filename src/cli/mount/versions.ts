import QuickLRU from 'quick-lru'
import { NO_VERSION } from '../../http/webdav/versions.ts'
import { cachedAt } from './cache.ts'
import type { ListedFile } from './listing.ts'

/** rclone lists a folder again within seconds of using a file in it, so this only has to be above the largest folder. */
const REMEMBERED_FILES = 250_000

interface Known {
  /** The version whose size rclone has. */
  told?: string | undefined
  /** The one that the last listing of its folder showed. */
  listed?: string | undefined
  /** The one that programs last read or wrote, on which their next change is based. */
  seen?: string | undefined
}

/** Which versions of its files a mount knows. rclone keeps no track, and would mix or overwrite them. */
export class Versions {
  readonly #files = new QuickLRU<string, Known>({ maxSize: REMEMBERED_FILES })

  constructor(private readonly cacheDir: string) {}

  /** rclone reads no more and no less than the size that it knows, and fills in a cached file bit by bit. */
  async toRead(path: string): Promise<string | undefined> {
    return (await cachedAt(this.cacheDir, path))?.version ?? this.#files.get(path)?.told
  }

  async toReplace(path: string): Promise<string> {
    const { seen, listed } = this.#at(path)
    return seen ?? (await cachedAt(this.cacheDir, path))?.version ?? listed ?? NO_VERSION
  }

  /** One need not have read a file to mean to delete it. */
  toDelete(path: string): string {
    const { seen = NO_VERSION, listed = NO_VERSION } = this.#at(path)
    return `${seen},${listed}`
  }

  async listed({ path, version, size }: ListedFile): Promise<void> {
    const known = this.#at(path)
    if (known.listed === version) return void (known.told = version)
    // A change that waits to be sent was made without this version.
    if ((await cachedAt(this.cacheDir, path))?.unsent === true) known.seen ??= await this.toReplace(path)
    // Reading an empty file takes no request.
    else if (size === 0) known.seen &&= version
    known.told = known.listed = version
  }

  /** rclone asks about one file after it has written it, and before it deletes it to move another there. No program sees that. */
  lookedUp({ path, version }: ListedFile): void {
    const { seen, listed } = this.#at(path)
    this.#files.set(path, { told: version, seen: seen ?? listed })
  }

  read(path: string, version: string): void {
    this.#at(path).seen = version
  }

  wrote(path: string, version: string): void {
    this.#files.set(path, { told: version, seen: version })
  }

  deleted(path: string): void {
    this.#files.delete(path)
  }

  moved(from: string, to: string, isFolder: boolean): void {
    for (const path of isFolder ? [...this.#files.keys()].filter((key) => key.startsWith(`${from}/`)) : [from]) {
      this.#files.set(to + path.slice(from.length), this.#at(path))
      this.#files.delete(path)
    }
  }

  #at(path: string): Known {
    const known = this.#files.get(path) ?? {}
    this.#files.set(path, known)
    return known
  }
}
