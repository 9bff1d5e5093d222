import { ORIGIN_BYTES, spaceIdOf, startChain } from '../../access/chain.ts'
import { wrapKeyOf } from '../../access/identity.ts'
import { SpaceKeys } from '../../access/space-keys.ts'
import { parseToken, ringPrefixOf, type Token } from '../../access/space-token.ts'
import { SECOND_MS } from '../../limits.ts'
import { chainOf } from '../../records/authority.ts'
import { AREAS, type OpenedRecord } from '../../records/kind.ts'
import { fromHex, toHex } from '../../ring/hash.ts'
import { EpochKeys } from '../../spaces/epoch-keys.ts'
import { GrantBook } from '../../spaces/grant-book.ts'
import { RING_ID } from '../access.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'
import type { Gang } from './gang.ts'
import type { Owner } from './owner.ts'
import type { SharedWork } from './shared-work.ts'
import type { Truth } from './truth.ts'

const HEAD_START_MS = 30 * SECOND_MS

export interface Cast {
  /** One of the owner's devices, which is stolen. */
  laptop: Machine
  /** Another user's host. It has a write token, which is revoked, and stays a member for a while after that. */
  lodger: Machine
  /** Another user's client. It has a write token too, and stays honest. */
  friend: Machine
}

interface PlotParts extends Cast {
  world: World
  truth: Truth
  gang: Gang
  owner: Owner
  shared: SharedWork
}

/** When the laptop and the lodger turn against the ring and are shut out, and what they try from then on. */
export class Plot {
  /** The owner has been told that shutting these out is finished. */
  private readonly finished = new Set<Machine>()
  private readonly turnedAtMs = new Map<Machine, number>()
  private readonly homeKeys: Uint8Array[]
  private waiting = 0

  constructor(private readonly parts: PlotParts) {
    this.homeKeys = parts.laptop.process!.user!.device.homeKeys
  }

  /** Sets the times of the theft and of the revocation, both within this period. */
  schedule(periodMs: number): void {
    const { laptop, lodger, owner, shared } = this.parts
    this.turn(laptop, periodMs, () => this.expel(laptop))
    this.turn(lodger, periodMs, () => owner.revoke(lodger, shared.tokens.get(lodger)!, () => this.finished.add(lodger)))
  }

  unfinished(): string | undefined {
    return this.waiting > 0 ? 'the theft is yet to come' : this.parts.owner.unfinished()
  }

  expel(machine: Machine): void {
    const { owner, world, laptop } = this.parts
    const stolenAtMs = this.turnedAtMs.get(machine) ?? world.timeline.wallMs()
    // What the lodger signs is ignored once its token is cut off, which its expulsion does not do.
    owner.expel(machine, stolenAtMs, () => machine === laptop && this.finished.add(machine))
  }

  /** Has the gang make one move. */
  async act(): Promise<void> {
    const { world, gang, truth, laptop, lodger, friend, shared } = this.parts
    const { timeline } = world
    const thief = timeline.pick(
      world.machines.filter(({ loyalty, awake, identity }) => loyalty === 'rogue' && awake && identity !== undefined),
    )
    if (thief === undefined) return
    const action = timeline.random()
    if (action < 0.1) {
      if (thief === laptop || (thief === lodger && truth.isExpelled(lodger))) gang.recruit(thief)
    } else if (action < 0.4) {
      // A stolen device that has not been expelled is an admin like any other.
      if (truth.isExpelled(laptop)) await gang.strikeBack(thief)
    } else if (action < 0.45) {
      if (!this.isShutOut(laptop, shared.space.id)) return
      const keys = [fromHex(this.tokenOf(friend).chain!.grant!.key)]
      await gang.meddle(this.keysOf(laptop), timeline.pick([{ revocation: { keys } }, { cutoff: { keys } }])!)
    } else await gang.forge((record) => this.forgingKeys(record))
  }

  /** Gives each thief every key that was ever wrapped for it, and all that those open, and tries them. */
  async checkSecrecy(): Promise<void> {
    const { world, truth, shared, laptop, lodger } = this.parts
    const { wrapping } = world
    const [readKey, ...epochKeys] = [...this.homeKeys, ...wrapping.keysFor(wrapKeyOf(laptop.identity!.wrapSeed))]
    const homeToken = { ...this.ownersToken(new Uint8Array(ORIGIN_BYTES)), readKey, epochKeys }
    const home = new SpaceKeys(homeToken, () => laptop.identity!)
    const noGrants = new GrantBook(() => Promise.reject(new Error('A thief is given its keys.')), false)
    const host = { loadWrapping: async () => wrapping }
    new EpochKeys(host, home, noGrants, undefined).newest(truth.log.space(home.id))
    const status = truth.log.space(shared.space.id)

    const stolen = this.keysOf(laptop)
    await new EpochKeys(host, stolen, noGrants, { home }).learn(status)
    shared.checkSecrecy(laptop, stolen)

    const revoked = this.keysOf(lodger)
    for (const key of wrapping.keysFor(wrapKeyOf(revoked.wrapSeed!))) revoked.cipher!.learn(key)
    new EpochKeys(host, revoked, noGrants, undefined).newest(status)
    shared.checkSecrecy(lodger, revoked)
  }

  /** It may turn some time before the owner acts, or go on working honestly until a moment after. */
  private turn(machine: Machine, periodMs: number, shutOut: () => void): void {
    const { world, gang } = this.parts
    const { timeline } = world
    const actAt = HEAD_START_MS + timeline.random() * (periodMs - HEAD_START_MS)
    this.waiting += 2
    timeline.after(actAt + timeline.pick([-HEAD_START_MS, 8 * SECOND_MS])! * timeline.random(), () => {
      this.waiting--
      this.turnedAtMs.set(machine, timeline.wallMs())
      gang.takeOver(machine)
    })
    timeline.after(actAt, () => {
      this.waiting--
      shutOut()
    })
  }

  private isShutOut(machine: Machine, space: string): boolean {
    return machine.loyalty === 'rogue' && this.finished.has(machine) && this.parts.truth.isKnownToAllHosts(space)
  }

  /** The lodger can sign users' records in the shared space, and the laptop in every space of the owner's, new ones included. */
  private forgingKeys({ space, name, versions }: OpenedRecord): SpaceKeys | undefined {
    const { world, laptop, lodger, shared } = this.parts
    const id = toHex(space)
    const able = id === shared.space.id && name[0] === AREAS.user ? [laptop, lodger] : [laptop]
    const thief = world.timeline.pick(able.filter((machine) => this.isShutOut(machine, id)))
    if (thief === undefined || !world.spaces.has(id)) return undefined
    if (id === shared.space.id) return this.keysOf(thief)
    return new SpaceKeys(this.ownersToken(chainOf(versions[0]!)!.origin), () => laptop.identity!)
  }

  /** Its keys to the shared space, as it had them at first. */
  private keysOf(machine: Machine): SpaceKeys {
    return new SpaceKeys(this.tokenOf(machine), () => machine.identity!)
  }

  private tokenOf(machine: Machine): Token {
    const { tokens, space } = this.parts.shared
    return parseToken(RING_ID, tokens.get(machine) ?? space.ownersToken)
  }

  private ownersToken(origin: Uint8Array | undefined): Token {
    const root = fromHex(this.parts.laptop.identity!.user)
    const chain = startChain(root, origin)
    return { ring: ringPrefixOf(RING_ID), publicKey: spaceIdOf(root, origin), chain, epochKeys: [] }
  }
}
