import type { SyncParts } from './api.ts'
import { failureTo, makeFolders, randomHex } from './entries.ts'
import { isForWantOfRoom, linesIn, statesFolderIn } from './sync-state.ts'

/**
 * A file in the data folder that says that a check or a pull has found something missing from a volume. Every folder
 * that is pushed to the volume should then verify it, but only once. So the file holds a random id, which each finding
 * replaces, and a folder verifies when the id is not the one that it last verified under.
 */
export class DamageMark {
  private readonly path: string

  constructor(
    private readonly parts: Pick<SyncParts, 'fs' | 'clock' | 'dataDir'>,
    volumeId: string,
  ) {
    this.path = `${statesFolderIn(parts.dataDir)}/${volumeId}.damaged`
  }

  read(): string | undefined {
    const { fs } = this.parts
    return fs.stat(this.path) === undefined ? undefined : [...linesIn(fs, this.path)].join('')
  }

  async renew(): Promise<void> {
    const { fs, clock, dataDir } = this.parts
    const word = randomHex(clock, 16)
    const draft = `${this.path}.${word}`
    try {
      await makeFolders(fs, statesFolderIn(dataDir), 0o700)
      const file = fs.open(draft, 'create')
      try {
        file.write(new TextEncoder().encode(word))
      } finally {
        file.close()
      }
      await fs.flush([draft])
      fs.rename(draft, this.path)
      await fs.flush([statesFolderIn(dataDir)])
    } catch (error) {
      // The caller has a loss to report, which matters more. A push can still be told to verify.
      if (!isForWantOfRoom(error)) throw failureTo('write', this.path, error)
    }
  }
}
