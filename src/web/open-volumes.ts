import QuickLRU from 'quick-lru'
import { codeOf, InvalidInputError } from '../errors.ts'
import type { OpenEntry, Ringstore, Volume } from '../index.ts'
import type { Exchange } from './exchange.ts'
import { HttpError, isAbsence } from './http-error.ts'
import { OPEN_VOLUMES } from './limits.ts'

/** What the operator accepts while hosts are out of reach. */
export interface Leniency {
  /** How many hosts must flush a write. */
  minCopies?: number | undefined
  /** Reads give the last state in reach, if it cannot be proven to be the newest. */
  allowStale?: boolean | undefined
}

/**
 * Opens the user's volumes by name, and reuses each handle for a short while. A name can be given to another volume
 * meanwhile, and an old handle would then serve the wrong one. So only handles of the user's own volumes are reused:
 * those fail every call once the volume is removed, which one that was opened by a token does not.
 */
export class OpenVolumes {
  private readonly found = new QuickLRU<string, { name: string; volume: Promise<Volume | undefined>; atMs: number }>({
    maxSize: OPEN_VOLUMES.count,
  })

  constructor(
    private readonly node: () => Ringstore,
    readonly leniency: Leniency = {},
  ) {}

  async find(name: string, { minCopies, allowStale } = this.leniency): Promise<Volume | undefined> {
    if (!mayBeName(name)) return undefined
    const key = JSON.stringify([name, minCopies, allowStale])
    const known = this.found.get(key)
    if (known !== undefined && performance.now() - known.atMs < OPEN_VOLUMES.freshMs) {
      const shared = await known.volume
      if (shared?.own === true) return shared
    }
    const volume = this.open(name, { minCopies, allowStale })
    this.found.set(key, { name, volume, atMs: performance.now() })
    volume.catch(() => this.found.delete(key))
    return volume
  }

  /** With no name, it forgets all. */
  forget(name?: string): void {
    for (const [key, found] of Array.from(this.found))
      if (name === undefined || name === found.name) this.found.delete(key)
  }

  /**
   * Serves a request. If the volume behind a reused handle has been removed, a new volume may have its name by now. So
   * the request is served once more, unless part of its body has been read or part of its answer sent.
   */
  async retryingIfRemoved(exchange: Exchange, serve: () => Promise<void>): Promise<void> {
    try {
      await serve()
    } catch (error) {
      if (codeOf(error) !== 'EREMOVED') throw error
      this.forget()
      if (exchange.hasTakenBody || exchange.response.headersSent)
        throw new HttpError(503, 'The volume was removed just now, and its name may have been given again. Retry.')
      await serve()
    }
  }

  private async open(name: string, { minCopies: w, allowStale }: Leniency): Promise<Volume | undefined> {
    try {
      const volume = await this.node().volumes.open(name, { w, allowStale })
      // Only a volume that was opened by a token has no name. Anyone could have the node serve any volume in that way.
      return volume.name === undefined ? undefined : volume
    } catch (error) {
      if (isAbsence(error) || error instanceof InvalidInputError) return undefined
      throw error
    }
  }
}

/**
 * Anyone can have a name looked up. `volumes.open` also takes a token, through the spaces and quotes that pasting adds,
 * and the node would then read a stranger's volume and remember its keys.
 */
export function mayBeName(text: string): boolean {
  if (text.length > OPEN_VOLUMES.nameChars) return false
  return !/^ringstore-(space|volume)1/i.test(text.replace(/[\s\p{Cf}\p{Quotation_Mark}`]/gu, ''))
}

export async function entryAt(volume: Volume, path: string, signal: AbortSignal): Promise<OpenEntry | undefined> {
  try {
    return await volume.open(path, { signal })
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined
    throw error
  }
}
