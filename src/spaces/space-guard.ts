import { RING } from '../access/log/access-log.ts'
import { SEALING_LEASE_MS } from '../access/log/limits.ts'
import type { SpaceStatus } from '../access/log/space-status.ts'
import type { KeyGuard, SpaceKeys } from '../access/space-keys.ts'
import { NotAuthorizedError, NotFoundError, UnavailableError, unlessUnavailable } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'
import { checkNotLapsed } from '../records/authority.ts'
import { toHex } from '../ring/hash.ts'
import { sleep } from '../time/bell.ts'
import type { EpochKeys } from './epoch-keys.ts'
import type { SpaceHost } from './space.ts'

/** After an expulsion, the owner's device takes a moment to get round to each of its spaces. */
const AWAITING_KEY = { forMs: 10 * SECOND_MS, everyMs: SECOND_MS / 4 }

/** Holds one node's use of one space to the access log. */
export class SpaceGuard implements KeyGuard {
  /** What the log is asked about: the space, and its owner. */
  readonly topics: string[]
  /** The status for which the cipher's present epoch was chosen. */
  private sealsFor: SpaceStatus | undefined
  private checked = false
  private readonly root: string

  constructor(
    private readonly host: SpaceHost,
    private readonly keys: SpaceKeys,
    /** A public space has none. */
    readonly epochKeys: EpochKeys | undefined,
    /** Begins an epoch. Only an owner can. */
    private readonly rotate: (() => Promise<void>) | undefined,
  ) {
    this.root = keys.token!.chain?.users[0] ?? keys.id
    this.topics = [keys.id, this.root]
  }

  get status(): SpaceStatus {
    return this.host.exchange().log.space(this.keys.id)
  }

  async checkAccess(): Promise<void> {
    const exchange = this.host.exchange()
    // The first check is that of opening a token, which should fail at once if it has been revoked.
    const learning = this.checked ? exchange.learnAbout(this.topics) : exchange.learnAfresh(this.topics)
    if (learning !== undefined) await learning
    this.checked = true
    const { chain } = this.keys
    checkNotLapsed(chain, this.host.wallMs())
    const closure = this.status.closureOf(chain)
    if (closure !== undefined) throw new NotAuthorizedError(closure.reason)
  }

  prepareToSeal(): Promise<void> {
    return this.host.serve(undefined, async ({ clock, stopping }) => {
      if (this.purgeRefusal() !== undefined) await this.checkStillPurged()
      if (this.epochKeys !== undefined || this.status.isRemoved)
        await this.host.exchange().follow(this.topics, SEALING_LEASE_MS)
      this.checkNotRemoved()
      if (this.epochKeys === undefined) return
      for (const until = clock.now() + AWAITING_KEY.forMs; !this.chooseEpoch();) {
        await this.checkAccess()
        await this.epochKeys.learn(this.status)
        if (this.chooseEpoch()) return
        if (clock.now() > until) throw noKeyYet()
        if (this.rotate !== undefined) await this.rotate()
        if (this.chooseEpoch()) return
        await sleep(clock, AWAITING_KEY.everyMs, stopping)
        await this.host.exchange().follow(this.topics)
      }
    })
  }

  /** A handle can outlast its space, and what it then wrote would be on no list. */
  checkNotRemoved(): void {
    if (this.status.isRemoved) throw new NotFoundError('This space has been removed. Its owner can undelete it.')
  }

  /** Has the cipher seal under an epoch that excludes all who are shut out, and says whether this node has such a key. */
  chooseEpoch(): boolean {
    const { status } = this
    if (status === this.sealsFor) return true
    const cipher = this.keys.cipher!
    const { chain } = this.keys
    const epoch = status.sealableEpochs(chain, cipher.firstEpoch).find((id) => cipher.keyOf(id) !== undefined)
    if (epoch === undefined || status.closureOf(chain) !== undefined) return false
    cipher.sealUnder(epoch)
    this.sealsFor = status
    return true
  }

  async learnKeys(): Promise<void> {
    const learning = this.host.serve(undefined, async () => {
      await this.host.exchange().follow(this.topics)
      await this.checkAccess()
      await this.epochKeys!.learn(this.status)
    })
    // A ciphertext of format 1 begins with random bytes, which can look like the header of an unknown epoch.
    await (this.keys.old && this.status.epochs.length === 0 ? unlessUnavailable(learning) : learning)
  }

  /** Nobody waits for an epoch of an expelled device, which may have kept the key to itself. */
  checkNotAwaited(epoch: string): void {
    const { status } = this
    if (
      status.epochs.some(
        ({ body, signer }) => toHex(body.epoch!.id) === epoch && status.closureOf(signer) === undefined,
      )
    )
      throw noKeyYet()
  }

  isClaimed(): boolean {
    return this.host.exchange().log.successorOf(this.keys.id) !== undefined
  }

  shutOuts(): string {
    return this.status.excludes(this.root)
  }

  /** Holders refuse too, but the holder of a block may not know whose its space is. */
  private purgeRefusal(): Error | undefined {
    const { purges } = this.host.exchange()
    return purges.any ? purges.refusal(purges.ownersOf({ root: this.root, old: this.keys.old })) : undefined
  }

  private async checkStillPurged(): Promise<void> {
    await this.host.exchange().follow([RING])
    const refusal = this.purgeRefusal()
    if (refusal !== undefined) throw refusal
  }
}

function noKeyYet(): UnavailableError {
  return new UnavailableError(
    "Someone has been shut out of this space, and its owner has yet to give out a new key. Retry when one of the owner's devices is running.",
  )
}
