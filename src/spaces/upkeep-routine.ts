import type { Statement } from '../access/log/statement.ts'
import type { DHash } from '../dhash/dhash.ts'
import { MINUTE_MS, SECOND_MS } from '../limits.ts'
import { Routine } from '../time/routine.ts'
import type { OwnSpaces } from './spaces.ts'
import type * as Upkeep from './upkeep.ts'

/**
 * The first round waits until a start has calmed down, so a program that runs briefly makes none. A round asks every host
 * about each space, so one that failed is tried again ever more slowly.
 */
const ROUND_MS = { first: MINUTE_MS / 2, every: 240 * MINUTE_MS, soon: 2 * SECOND_MS, slowestRetry: 10 * MINUTE_MS }

const SECRET_WATCH_MS = 15 * SECOND_MS

/** A new key costs a write for each token, and room in the access log for good. So tokens that expire are gathered. */
const BETWEEN_EXPIRIES_MS = 60 * MINUTE_MS

/** Runs `settleSpaces` now and then, when a token expires, and when one of the user's devices has been expelled. */
export class UpkeepRoutine {
  private readonly routine: Routine
  private readonly secretWatch: Routine
  private retryMs = ROUND_MS.soon
  private nextExpiryMs = Infinity
  /** When a round last found that a token had expired. */
  private expiredAtMs = -Infinity

  constructor(
    private readonly spaces: OwnSpaces,
    private readonly dhash: Pick<DHash, 'clock' | 'onError' | 'stopping'>,
    private readonly load: () => Promise<typeof Upkeep>,
  ) {
    this.routine = new Routine(dhash, { everyMs: ROUND_MS.every, gatherMs: ROUND_MS.soon, run: () => this.run() })
    this.secretWatch = new Routine(dhash, {
      everyMs: SECRET_WATCH_MS,
      gatherMs: ROUND_MS.soon,
      run: () => this.watchSecret(),
    })
  }

  start(): void {
    const { host } = this.spaces
    const { stopping } = this.dhash
    if (stopping.aborted) return
    for (const routine of [this.routine, this.secretWatch]) stopping.addEventListener('abort', () => routine.stop())
    const { log } = host.exchange()
    const stopListening = log.onChange((added) => {
      const { user, device } = host.user().identity
      // This device may have a key that the others lack, and a new epoch of the home space shows that one of them is able to take it.
      const isNews = ({ kind, signer, subject }: Statement): boolean =>
        kind === 'expulsion'
          ? subject?.user === user
          : kind === 'epoch' &&
            signer.user === user &&
            signer.author.device !== device &&
            signer.origin?.every((byte) => byte === 0) === true
      // The device that signed it is at work on it, so this one gives that a head start.
      if (added.some(isNews)) this.routine.wake(ROUND_MS.first)
    })
    stopping.addEventListener('abort', stopListening)
    // A device that has just been given its secret has yet to list itself, and to erase that.
    const { inUse, listed, oldListKey, secretSaved } = host.user().device
    if (oldListKey !== undefined && !secretSaved) this.secretWatch.start(ROUND_MS.soon)
    this.routine.start(inUse && !listed && host.remembers() ? 0 : ROUND_MS.first)
  }

  /** Has a round made soon, or at a date. */
  wake(atMs?: number): void {
    if (atMs === undefined) return this.routine.wake()
    this.nextExpiryMs = Math.min(this.nextExpiryMs, Math.max(atMs, this.expiredAtMs + BETWEEN_EXPIRIES_MS))
    this.routine.wake(Math.max(0, this.nextExpiryMs - this.dhash.clock.wallMs()))
  }

  /** In the first release every device kept the secret. Each has to erase it soon after the user has told any of them to. */
  private async watchSecret(): Promise<void> {
    const { spaces } = this
    if (spaces.host.user().device.secretSaved) return this.secretWatch.stop()
    const { isMarkedSaved } = await this.load()
    if (await isMarkedSaved(spaces.lists.keychain).catch(() => false)) this.routine.wake()
  }

  private async run(): Promise<void> {
    const { spaces } = this
    const nowMs = this.dhash.clock.wallMs()
    if (this.nextExpiryMs <= nowMs) this.expiredAtMs = nowMs
    this.nextExpiryMs = Infinity
    if (!(await spaces.hasSecret())) return
    const { settleSpaces, isWorthRetrying } = await this.load()
    const outstanding = await settleSpaces(spaces)
    // A clock that is a moment early must not make this spin.
    if (outstanding.nextExpiryMs < Infinity)
      this.wake(Math.max(outstanding.nextExpiryMs, this.dhash.clock.wallMs() + SECOND_MS))
    if (!isWorthRetrying(outstanding)) return void (this.retryMs = ROUND_MS.soon)
    this.routine.wake(this.retryMs)
    this.retryMs = Math.min(2 * this.retryMs, ROUND_MS.slowestRetry)
  }
}
