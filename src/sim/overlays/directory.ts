import type { Route } from '../../chord/routing.ts'
import { NotFoundError, QuotaExceededError, UnavailableError } from '../../errors.ts'
import type { Id } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import { ignoreNetworkFailure } from './calls.ts'
import { Catalogue } from './catalogue.ts'
import { HAS, REGISTER, SEARCH } from './methods.ts'
import { Overlay, type OverlayInit } from './overlay.ts'
import type { Trail } from './trail.ts'

/** A bound on the server's index. No simulated run has this many hosts. */
const MAX_HOSTS = 65_536

/** Napster: one server lists the hosts that have each key, and a reader pings those and takes the fastest. */
export class Directory extends Overlay {
  private server = this.calls.self
  /** The index of which hosts have which keys. Only the server has one. */
  private catalogue: Catalogue | undefined

  constructor(init: OverlayInit) {
    super(init)
    this.calls.handle(HAS, async ({ key }) => ({ yes: this.published.has(key) }))
  }

  get state(): number {
    return this.catalogue?.size ?? 1
  }

  /** The contact has to be the server, which the founder is. */
  async join(server?: Member): Promise<void> {
    if (server !== undefined) {
      this.server = server
      return this.register([])
    }
    const catalogue = new Catalogue(this.calls, MAX_HOSTS)
    this.calls.handle(SEARCH, async ({ key }) => ({ records: catalogue.holders(key) }))
    this.catalogue = catalogue
  }

  protected spread(key: Id): Promise<void> {
    return this.register([key])
  }

  protected async find(key: Id, trail: Trail): Promise<Route> {
    if (this.published.has(key)) return trail.route(this.calls.self, 0)
    const listed = await trail.ask(this.server, SEARCH, { key })
    if (listed === undefined) throw new UnavailableError("The directory's server did not answer.")
    if (listed.records.length === 0) throw new NotFoundError('The directory lists no host with that key.')
    const hops = trail.answers + 1
    const holders = await this.calls.open(listed.records)
    const owner = await trail.fastest(holders, key)
    if (owner === undefined) throw new UnavailableError('None of the hosts that the directory lists answered.')
    return trail.route(owner, hops, holders)
  }

  /** Naming every key again also fills a server that has restarted. */
  protected async upkeep(): Promise<void> {
    this.catalogue?.age()
    await this.register([...this.published]).catch(ignoreNetworkFailure)
  }

  private async register(keys: Id[]): Promise<void> {
    const { yes } = await this.calls.call(this.server, REGISTER, { record: this.calls.self.record, keys })
    if (!yes) throw new QuotaExceededError(`The directory lists ${MAX_HOSTS} hosts already.`)
  }
}
