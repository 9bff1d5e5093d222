import { InvalidInputError, UnavailableError } from '../../errors.ts'
import type { Volume } from '../../index.ts'
import { sleep } from '../../time/bell.ts'
import type { LiveParts, SyncSettings } from './api.ts'
import { REOPEN_MS } from './limits.ts'

/** The folder or the volume is not the one that the user meant, so nothing moves until the user says. */
export class ReplacedError extends InvalidInputError {}

/**
 * A synced folder's hold on its volume. It asks for proof and for the usual number of copies, and while hosts are away
 * it goes on with those in reach. That is safe, as a push replaces only the versions that it has seen, and a pull from
 * an unproven state deletes nothing.
 */
export class VolumeLink {
  /** The last state that was read could not be proven. */
  stale = false
  private readonly handles = new Map<boolean, Volume>()

  constructor(
    private readonly parts: LiveParts,
    private readonly settings: SyncSettings,
    private readonly signal: AbortSignal,
  ) {}

  /** Runs some work, and again leniently if too few hosts answer. */
  async use<Result>(work: (volume: Volume) => Promise<Result>): Promise<Result> {
    try {
      if (!this.stale) return await work(await this.open(false))
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error
    }
    return work(await this.open(true))
  }

  /** After a failure, since the name may now be another volume's, or the volume may have been brought back. */
  reopen(): void {
    this.handles.clear()
  }

  /** Calls back whenever the volume may have changed, until the folder stops. */
  async follow(onChange: () => void): Promise<void> {
    const { signal } = this
    while (!signal.aborted) {
      try {
        for await (const _checkpoint of (await this.open(true)).watchCheckpoints({ signal })) onChange()
      } catch {
        // The folder's own next round meets the same failure, and reports it.
      }
      await sleep(this.parts.clock, REOPEN_MS, signal).catch(() => undefined)
    }
  }

  async open(lenient: boolean): Promise<Volume> {
    const access = lenient ? { allowStale: true, w: 1 } : {}
    const volume = this.handles.get(lenient) ?? (await this.parts.open(this.settings.volume, access, this.signal))
    if (volume.id !== this.settings.volumeId)
      throw new ReplacedError('Another volume has that name now. "sync confirm" merges the folder with that one.')
    this.handles.set(lenient, volume)
    return volume
  }
}
