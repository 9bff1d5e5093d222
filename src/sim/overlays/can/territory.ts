import { InvalidInputError } from '../../../errors.ts'
import { UnreachableError } from '../../../net/rpc.ts'
import type { Host, Member } from '../../../ring/member.ts'
import type * as pb from '../../pb/overlays.ts'
import type { Calls } from '../calls.ts'
import { UPDATE } from '../methods.ts'
import type { Torus, Zone } from './zones.ts'

/** The zones that a host owns. */
export interface Claim {
  member: Member
  version: number
  zones: Zone[]
}

export interface Neighbour extends Claim {
  /** Rounds in a row in which it has not answered. */
  misses: number
  /** Its own neighbours, as it last told them. They decide who takes over from it. */
  neighbours: Claim[]
}

export interface TerritoryListener {
  /** Hears each claim that comes from its own host. */
  onClaim(claim: Claim): void
  onError: (error: unknown) => void
}

/** A host's zones, and the hosts whose zones touch them. */
export class Territory {
  own: Claim
  readonly neighbours = new Map<Host, Neighbour>()
  /** Hosts that a neighbour has named, and that this host is calling to hear their claims for itself. */
  private readonly rumoured = new Set<Host>()

  constructor(
    private readonly calls: Calls,
    readonly torus: Torus,
    private readonly listener: TerritoryListener,
  ) {
    this.own = { member: calls.self, version: 0, zones: [] }
    calls.handle(UPDATE, async (update, { host }) => {
      // To its neighbours a host without a zone is as good as dead, so a zone that never reached it is taken over.
      if (this.own.zones.length === 0) throw new UnreachableError('has no zone')
      await this.hear(update, host)
      return this.update()
    })
  }

  /**
   * Takes on other zones. Each host in `hearsay`, which another host has named, counts as a neighbour if it touches the
   * new zones, until it is heard from.
   */
  change(zones: Zone[], hearsay: Claim[] = []): void {
    const { torus, neighbours } = this
    this.own = { ...this.own, version: this.own.version + 1, zones }
    for (const claim of hearsay) {
      if (this.isNews(claim)) neighbours.set(claim.member.host, { ...claim, misses: 0, neighbours: [] })
    }
    for (const [host, neighbour] of neighbours) if (!torus.touch(zones, neighbour.zones)) neighbours.delete(host)
  }

  /** Exchanges claims with each host once, and gives the claims of those that answer. */
  async greetAll(hosts: Iterable<Pick<Claim, 'member'>>): Promise<Claim[]> {
    const members = new Map([...hosts].map(({ member }) => [member.host, member]))
    members.delete(this.own.member.host)
    const answers = await Promise.all([...members.values()].map((member) => this.greet(member)))
    return answers.filter((claim) => claim !== undefined)
  }

  /** One round of heartbeats. An answer puts a fresh row in place of the old one. */
  async checkNeighbours(): Promise<void> {
    const asked = [...this.neighbours.values()]
    await this.greetAll(asked)
    for (const neighbour of asked) neighbour.misses++
  }

  async open(claims: pb.Claim[]): Promise<Claim[]> {
    const members = await this.calls.open(claims.map(({ record }) => record))
    return claims.map(({ version, zones }, index) => {
      this.torus.checkZones(zones)
      return { member: members[index]!, version, zones }
    })
  }

  /** A claim that has to be that of the host which sent it. */
  async openOwn(claim: pb.Claim | undefined, host: Host): Promise<Claim> {
    if (claim === undefined) throw new InvalidInputError('The message lacks its claim.')
    this.torus.checkZones(claim.zones)
    return { member: await this.calls.openOwn(claim.record, { host }), version: claim.version, zones: claim.zones }
  }

  private async greet(member: Member): Promise<Claim | undefined> {
    const reply = await this.calls.attempt(member, UPDATE, this.update())
    return reply && this.hear(reply, member.host)
  }

  private update(): pb.Update {
    return { claim: encodeClaim(this.own), neighbours: [...this.neighbours.values()].map(encodeClaim) }
  }

  /** A host's word counts for its own zones. What it says of others only makes this host go and ask them. */
  private async hear(update: pb.Update, host: Host): Promise<Claim> {
    const { torus, neighbours, rumoured } = this
    const claim = await this.openOwn(update.claim, host)
    const theirs = await this.open(update.neighbours)
    if (claim.version < (neighbours.get(host)?.version ?? 0)) return claim
    if (torus.touch(this.own.zones, claim.zones)) neighbours.set(host, { ...claim, misses: 0, neighbours: theirs })
    else neighbours.delete(host)
    this.listener.onClaim(claim)

    for (const other of theirs) {
      const { member } = other
      if (!this.isNews(other) || rumoured.has(member.host) || !torus.touch(this.own.zones, other.zones)) continue
      rumoured.add(member.host)
      this.greet(member)
        .finally(() => rumoured.delete(member.host))
        .catch(this.listener.onError)
    }
    return claim
  }

  private isNews({ member: { host }, version }: Claim): boolean {
    return host !== this.own.member.host && version > (this.neighbours.get(host)?.version ?? 0)
  }
}

export function encodeClaim({ member, version, zones }: Claim): pb.Claim {
  return { record: member.record, version, zones }
}
