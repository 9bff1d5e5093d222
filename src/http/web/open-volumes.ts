import QuickLRU from 'quick-lru'
import { codeOf, InvalidInputError } from '../../errors.ts'
import type { OpenEntry, Ringstore, Volume } from '../../index.ts'
import { isAbsence } from './failure.ts'
import { OPEN_VOLUMES } from './limits.ts'

/** The volumes on the user's list. Requests that come together share one look-up. */
export class OpenVolumes {
  readonly #found = new QuickLRU<string, { volume: Promise<Volume | undefined>; atMs: number }>({
    maxSize: OPEN_VOLUMES.count,
  })

  constructor(private readonly node: () => Ringstore) {}

  find(name: string): Promise<Volume | undefined> {
    const known = this.#found.get(name)
    if (known !== undefined && performance.now() - known.atMs < OPEN_VOLUMES.freshMs) return known.volume
    const volume = this.#open(name)
    // One that is absent may be made at any moment.
    const settled = (found?: Volume): void => {
      if (found === undefined) this.forget(name)
    }
    volume.then(settled, () => settled())
    this.#found.set(name, { volume, atMs: performance.now() })
    return volume
  }

  forget(name: string): void {
    this.#found.delete(name)
  }

  async #open(name: string): Promise<Volume | undefined> {
    try {
      const volume = await this.node().volumes.open(name)
      // A token in place of a name would let anyone have the node serve any volume.
      return volume.name === undefined ? undefined : volume
    } catch (error) {
      if (isAbsence(error) || error instanceof InvalidInputError) return undefined
      throw error
    }
  }
}

export async function entryAt(
  volume: Volume,
  path: string,
  signal: AbortSignal,
  version?: string,
): Promise<OpenEntry | undefined> {
  try {
    return await volume.open(path, { version, signal })
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined
    throw error
  }
}
