import { InvalidInputError } from '../errors.ts'
import { MAX_REPLICAS } from '../limits.ts'
import type { Member } from '../ring/member.ts'
import { isReplicas } from '../ring/replicas.ts'
import type { OwnRecord } from './own-record.ts'
import type { Rebalancer } from './rebalancer.ts'

/** How the storage layer tells the ring about this host: that it has its share, is full, or may have lost something. */
export class OwnStatus {
  /** The hosts next to this one know of it. */
  introduced = false

  constructor(
    private readonly record: OwnRecord,
    private readonly rebalancer: Pick<Rebalancer, 'putOff'>,
  ) {}

  /** This host was wiped or has lost a copy, and has not settled since. */
  get damaged(): boolean {
    return this.record.damaged
  }

  /**
   * Says that this host has all that it should, and nothing at a position that it is giving up. `checked` is the record
   * for which the caller found that true. If the host has signed another since, nothing is said.
   */
  settle(checked: Member): Promise<void> {
    const { indexes, retiring } = checked.positionIndexes
    // A host that gives up a position may still hold some of the same keys through its next position. So it drops the
    // position, stays `joining`, and syncs once more before it settles.
    const phase = retiring === undefined ? 'settled' : 'joining'
    const kept = { indexes: indexes.filter((index) => index !== retiring) }
    return this.record.publish((current) => (current === checked ? phase : undefined), kept)
  }

  /** Keeps the position that this host was giving up, unless it has signed another record since `checked`. */
  callOffMove(checked: Member): Promise<void> {
    this.putOffMoves()
    const { indexes } = checked.positionIndexes
    return this.record.publish((current) => (current === checked ? 'joining' : undefined), { indexes })
  }

  /**
   * Makes no move for some hours. It is for a host that is short of room: a move fetches the new arc before it gives up
   * the old one, so it could not finish.
   */
  putOffMoves(): void {
    this.rebalancer.putOff()
  }

  /**
   * Says that this host may have lost something. Its "not found" then proves nothing, until it has synced and settled.
   */
  doubt(): Promise<void> {
    return this.record.doubt()
  }

  /** Says how many copies the ring is to keep. It may be called at any time, on a client too. */
  async setWantedReplicas(replicas: number): Promise<void> {
    if (!isReplicas(replicas))
      throw new InvalidInputError(`The number of replicas must be a whole number from 1 to ${MAX_REPLICAS}.`)
    this.record.toldReplicas = replicas
    await this.record.refresh()
  }

  /**
   * Has this host state these numbers of copies, and no others but the one that it wants. If it has signed another
   * record since `checked`, nothing is said.
   */
  stateReplicas(checked: Member, counts: readonly number[]): Promise<void> {
    return this.record.publish((current) => (current === checked ? current.phase : undefined), undefined, counts)
  }

  /** Says whether this host has no room for new entries. */
  setFull(full: boolean): Promise<void> {
    this.record.full = full
    return this.record.refresh()
  }
}
