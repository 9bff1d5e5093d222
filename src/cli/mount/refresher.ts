import { stat } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'

/** Whatever rclone's flags say, the kernel may use the name of a file that it has made for this long without asking. */
const TRUSTED_MS = MINUTE_MS
const PAUSE_MS = SECOND_MS / 2

/**
 * rclone lists a folder again only when it is asked for a name in it, so a new file would not show other writers'
 * changes. This asks in the kernel's place.
 */
export class Refresher {
  /** Each with the time until which it needs that. */
  readonly #folders = new Map<string, number>()

  constructor(private readonly dir: string) {}

  wrote(path: string): void {
    this.#folders.set(path.slice(0, path.lastIndexOf('/') + 1), performance.now() + TRUSTED_MS)
  }

  movedFolder(from: string, to: string): void {
    for (const folder of Array.from(this.#folders.keys()))
      if (folder.startsWith(`${from}/`)) this.wrote(to + folder.slice(from.length))
  }

  /** One folder at a time, so as to take little from the uploads. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      for (const [folder, untilMs] of this.#folders) {
        if (signal.aborted) return
        if (performance.now() > untilMs) this.#folders.delete(folder)
        await stat(join(this.dir, folder, '.ringstore-absent')).catch(() => {})
      }
      await sleep(PAUSE_MS, undefined, { ref: false })
    }
  }
}
