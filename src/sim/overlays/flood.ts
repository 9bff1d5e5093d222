import QuickLRU from 'quick-lru'
import type { Route } from '../../chord/routing.ts'
import { InvalidInputError, UnavailableError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import type { Id } from '../../ring/id.ts'
import type { Host, Member } from '../../ring/member.ts'
import { Bell } from '../../time/bell.ts'
import { sample } from '../../time/clock.ts'
import type { Hit, Query } from '../pb/overlays.ts'
import { Catalogue } from './catalogue.ts'
import { HAS, HIT, LINK, QUERY, REGISTER, ULTRAPEERS } from './methods.ts'
import { Overlay, type OverlayInit } from './overlay.ts'
import type { Trail } from './trail.ts'

/** The most links that a query may cross, as in Gnutella. */
const MAX_TTL = 7
/** The ultrapeers that each host seeks out. An ultrapeer is also sought out, and so has twice as many on average. */
const WANTED_LINKS = 3
const MAX_LINKS = 12
const MAX_LEAVES = 96
/** A host's links are this many random steps apart, so that the mesh does not cluster. */
const STEPS_PER_LINK = 3
const MAX_STEPS = 48
/** Ten seconds' worth, at a hundred queries a second. */
const REMEMBERED_QUERIES = 1024
/** A flood gets no answer if nobody has the key, so a reader gives up after this long. */
const QUERY_MS = 10 * SECOND_MS

export interface FloodInit extends OverlayInit {
  /** The host relays queries, and answers for its leaves. */
  ultrapeer: boolean
  /** How many links a query may cross. The default, and the most, is 7. */
  ttl?: number
}

/** Gnutella: a query floods the mesh of ultrapeers, and each hit goes back the way that the query came. */
export class Flood extends Overlay {
  /** Its ultrapeers, whether it is one itself or a leaf. */
  private readonly links = new Map<Host, Member>()
  /** The index of an ultrapeer's leaves and their keys. A leaf has none. */
  private readonly leaves: Catalogue | undefined
  /** By request id, the host from which each query came first. */
  private readonly cameFrom = new QuickLRU<number, Member>({ maxSize: REMEMBERED_QUERIES })
  private readonly asking = new Map<number, (hit: Hit) => Promise<void>>()
  private readonly ttl: number
  private contact: Member | undefined

  constructor(init: FloodInit) {
    super(init)
    const { calls, links } = this
    this.ttl = init.ttl ?? MAX_TTL
    calls.handle(HAS, async ({ key }) => ({ yes: this.published.has(key) }))
    calls.handle(ULTRAPEERS, async () => ({
      records: [...links.values(), ...(init.ultrapeer ? [calls.self] : [])].map(({ record }) => record),
    }))
    calls.handle(HIT, async (hit) => {
      this.passBack(hit)
      return {}
    })
    if (!init.ultrapeer) return

    const leaves = new Catalogue(calls, MAX_LEAVES)
    this.leaves = leaves
    calls.handle(LINK, async ({ record }, caller) => ({ yes: this.link(await calls.openOwn(record, caller)) }))
    calls.handle(QUERY, async (query, { host }) => {
      const from = links.get(host) ?? leaves.member(host)
      if (from !== undefined && !this.cameFrom.has(query.requestId)) this.relay(query, from)
      return {}
    })
  }

  get state(): number {
    return this.links.size + (this.leaves?.size ?? 0)
  }

  async join(contact?: Member): Promise<void> {
    if (contact === undefined) {
      if (this.leaves === undefined) throw new InvalidInputError('Only an ultrapeer can found the overlay.')
      return
    }
    this.contact = contact
    await this.seekLinks()
    if (this.links.size === 0) throw new UnavailableError('No ultrapeer with room for this host was found.')
  }

  protected async spread(key: Id): Promise<void> {
    if (this.leaves === undefined) await Promise.all([...this.links.values()].map((to) => this.attach(to, [key])))
  }

  protected async find(key: Id, trail: Trail, signal?: AbortSignal): Promise<Route> {
    const { calls } = this
    const { clock } = this.init
    if (this.published.has(key)) return trail.route(calls.self, 0)
    const random24 = (): number => Math.floor(clock.random() * 2 ** 24)
    const requestId = random24() * 2 ** 24 + random24()
    const named = new Map<Host, Member>()
    const found = new Bell(clock)
    let route: Route | undefined
    this.asking.set(requestId, async ({ records, hops }) => {
      const fresh = (await calls.open(records)).filter(({ host }) => !named.has(host))
      for (const member of fresh) named.set(member.host, member)
      const owner = await trail.fastest(fresh, key)
      if (owner === undefined) return
      route ??= trail.route(owner, hops + 1, [...named.values()])
      found.ring()
    })
    try {
      this.relay({ requestId, key, ttl: this.ttl, hops: 0 }, calls.self)
      await found.wait(QUERY_MS, signal)
    } finally {
      this.asking.delete(requestId)
    }
    if (route === undefined) throw new UnavailableError('No host within reach of the query has the key.')
    return route
  }

  protected async upkeep(): Promise<void> {
    this.leaves?.age()
    await Promise.all([...this.links.values()].map((to) => this.attach(to)))
    await this.seekLinks()
  }

  /** Answers a query that is new here, and sends it down every other link. */
  private relay({ requestId, key, ttl, hops }: Query, from: Member): void {
    const { calls } = this
    this.cameFrom.set(requestId, from)
    const records = this.leaves?.holders(key) ?? []
    if (this.published.has(key)) records.push(calls.self.record)
    if (records.length > 0) this.passBack({ requestId, hops, records })
    if (ttl === 0) return
    const onward = { requestId, key, ttl: Math.min(ttl, MAX_TTL) - 1, hops: hops + 1 }
    for (const to of this.links.values()) {
      if (to.host !== from.host) calls.call(to, QUERY, onward).catch(this.init.onError)
    }
  }

  private passBack(hit: Hit): void {
    const to = this.cameFrom.get(hit.requestId)
    const own = to === undefined || to === this.calls.self
    const passing = own ? this.asking.get(hit.requestId)?.(hit) : this.calls.call(to, HIT, hit)
    passing?.catch(this.init.onError)
  }

  /** Walks the mesh at random, and offers a link to some of the ultrapeers on the way. */
  private async seekLinks(): Promise<void> {
    const { calls, links } = this
    const any = <T>(items: T[]): T[] => sample(this.init.clock, items, 1)
    let at: Member | undefined
    for (let step = 1; step <= MAX_STEPS && links.size < WANTED_LINKS; step++) {
      at ??= any([...links.values()])[0] ?? this.contact
      if (at === undefined) return
      const reply = await calls.attempt(at, ULTRAPEERS, {})
      if (reply === undefined && links.size === 0 && at === this.contact) return
      at = (await calls.open(any(reply?.records ?? [])))[0]
      const stranger = at !== undefined && at.host !== calls.self.host && !links.has(at.host)
      if (stranger && step % STEPS_PER_LINK === 0) await this.attach(at!)
    }
  }

  /** Makes or renews a link, and drops it if the ultrapeer is silent or full. */
  private async attach(to: Member, keys = [...this.published]): Promise<void> {
    const { calls } = this
    const { record } = calls.self
    const reply = await (this.leaves === undefined
      ? calls.attempt(to, REGISTER, { record, keys })
      : calls.attempt(to, LINK, { record }))
    if (reply?.yes === true) this.link(to)
    else this.links.delete(to.host)
  }

  private link(member: Member): boolean {
    const room = this.links.has(member.host) || this.links.size < MAX_LINKS
    if (room) this.links.set(member.host, member)
    return room
  }
}
