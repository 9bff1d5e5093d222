import type { Ringstore, Volume, VolumeInfo } from '../index.ts'
import { HttpError } from '../web/http-error.ts'
import type { Leniency, OpenVolumes } from '../web/open-volumes.ts'
import { advisingOnRoom } from '../web/room-advice.ts'
import type { KeyLimits } from './access-key.ts'

/**
 * The volumes that one key opens. S3's and WebDAV's calls get every volume from here, be it named by the path, a copy's
 * source, a destination or a condition, so none of them has to check the key's volume itself.
 */
export class KeyVolumes {
  constructor(
    private readonly node: () => Ringstore,
    private readonly all: OpenVolumes,
    private readonly limits: KeyLimits,
  ) {}

  get leniency(): Leniency {
    return this.all.leniency
  }

  /** Another name is refused before it is looked up, so the answer does not tell whether such a volume exists. */
  async find(name: string, leniency?: Leniency): Promise<Volume | undefined> {
    const only = this.limits.volume
    if (only === undefined) return this.all.find(name, leniency)
    if (folded(name) !== folded(only.name)) throw new HttpError(403, `This key opens only the volume ${quoted(only)}.`)
    const volume = await this.findExpecting(only.id, name, leniency)
    if (volume === undefined || volume.id === only.id) return volume
    throw new HttpError(
      403,
      `This key is for another volume that was named ${quoted(only)}. "ringstore s3 credentials --volume" makes a key for this one.`,
    )
  }

  async list(signal: AbortSignal): Promise<VolumeInfo[]> {
    const only = this.limits.volume
    if (only === undefined) return this.node().volumes.list({ signal })
    this.all.forget(only.name)
    const volume = await this.all.find(only.name)
    return volume?.id === only.id ? [volume] : []
  }

  forget(): void {
    this.all.forget()
  }

  checkMayWrite(): void {
    if (this.limits.readOnly === true) throw new HttpError(403, 'This key is read-only.')
  }

  checkMayManage(): void {
    const only = this.limits.volume
    if (only !== undefined)
      throw new HttpError(403, `This key is for what is in ${quoted(only)}, and cannot create or remove a volume.`)
  }

  /** Waits for a call. The advice on a full ring names the largest volumes, so a key for one volume gets none. */
  advisingOnRoom(work: Promise<void>): Promise<void> {
    return this.limits.volume === undefined ? advisingOnRoom(this.node, work) : work
  }

  private async findExpecting(id: string, name: string, leniency: Leniency | undefined): Promise<Volume | undefined> {
    const known = await this.all.find(name, leniency)
    if (known === undefined || known.id === id) return known
    // The handle may be that of an earlier volume than the key's.
    this.all.forget(name)
    return this.all.find(name, leniency)
  }
}

/** As volumes' names are compared. A conflict's suffix is dropped, since the key's volume may have been given one. */
function folded(name: string): string {
  return name
    .trim()
    .normalize()
    .toLowerCase()
    .replace(/ \(conflict [0-9a-f]+\)$/, '')
}

function quoted({ name }: { name: string }): string {
  return JSON.stringify(name)
}
