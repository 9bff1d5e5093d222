import { InvalidInputError } from '../errors.ts'
import type { LocalSpaces } from '../local/local-spaces.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import type { MetaStore } from '../storage/engine.ts'
import type { Home } from './home.ts'
import type { Session } from './session.ts'

/** The name of a value that is set once a local space has been opened here. */
const IN_USE = 'local-spaces'

/** The local spaces of one run of a node. A node that has never had any loads no code and opens no store for them. */
export class LocalAccess {
  private loading: Promise<LocalSpaces> | undefined
  private readonly meta: MetaStore

  constructor(
    private readonly spaces: OwnSpaces,
    private readonly home: Home,
    private readonly session: Session,
  ) {
    this.meta = home.secrets ?? session.engine
  }

  load(): Promise<LocalSpaces> {
    return (this.loading ??= this.open().catch((error: unknown) => {
      this.loading = undefined
      throw error
    }))
  }

  /** Sends what earlier runs have left unsent, whether or not the application opens those spaces again. */
  async resume(): Promise<void> {
    if (await this.isInUse()) await (await this.load()).resume()
  }

  /** Runs a removal by name, after which the name no longer opens a replica. */
  async removing<T>(of: 'space' | 'volume', name: string, remove: () => Promise<T>): Promise<T> {
    const result = await remove()
    if (await this.isInUse()) await (await this.load()).forgetName(of, name)
    return result
  }

  async whileFrozen(job: (hasUnsent: boolean) => Promise<void>): Promise<void> {
    await ((await this.isInUse()) ? (await this.load()).whileFrozen(job) : job(false))
  }

  /** Call it once the session has stopped. */
  async close(): Promise<void> {
    await (await this.loading?.catch(() => undefined))?.close()
  }

  private async isInUse(): Promise<boolean> {
    return (await this.meta.getMeta(IN_USE)) !== undefined
  }

  private async open(): Promise<LocalSpaces> {
    const { home, spaces, session } = this
    if (home.openReplicas === undefined)
      throw new InvalidInputError('The option "local" keeps a replica on disk, so the node needs the option "dataDir".')
    const { LocalSpaces } = await import('./local-extras.ts')
    if (!(await this.isInUse())) await this.meta.setMeta(IN_USE, Uint8Array.of(1))
    session.signal.throwIfAborted()
    return new LocalSpaces(spaces, session.dhash, await home.openReplicas())
  }
}
