import type { Chord } from '../../chord/chord.ts'
import { isLive } from '../../chord/sighting.ts'
import { UnavailableError } from '../../errors.ts'
import { LEAVE_STALL_MS, MAX_REPLICAS, MiB } from '../../limits.ts'
import type { Engine } from '../../storage/engine.ts'
import { sleep } from '../../time/bell.ts'
import type { Clock } from '../../time/clock.ts'
import { staying } from '../placement.ts'

export interface LeaveOptions {
  signal?: AbortSignal | undefined
  onProgress?: ((progress: { remainingBytes: number }) => void) | undefined
}

interface Leaver {
  chord: Chord
  engine: Pick<Engine, 'storedBytes' | 'entryCount'>
  clock: Clock
  /** What the others have fetched. With little bandwidth, a batch takes long to be confirmed. */
  sentBytes?: () => number
  /** The seats in registers' groups that it has yet to hand over. */
  seatsLeft?: () => number
  /** Runs before the farewell, so that a host which dies during that cannot come back as a ring of its own. */
  forgetRing?: () => Promise<void>
}

const CHECK_MS = 50

/** Waits while handoff empties the store, then tells the ring. If it cannot finish, the host takes its place again. */
export async function leave(
  { chord, engine, clock, sentBytes = () => 0, seatsLeft = () => 0, forgetRing }: Leaver,
  { signal, onProgress }: LeaveOptions,
): Promise<void> {
  const hasReceivers = (): boolean =>
    staying([...chord.view.neighbourhood.hosts].filter(isLive).map(({ member }) => member)).length > 0
  const remaining = (): number => engine.entryCount + (hasReceivers() ? seatsLeft() : 0)
  const checkReceivers = (): void => {
    if (chord.cutOff) {
      throw new UnavailableError(
        'This node reaches no majority of its neighbours, so it cannot hand its data over. ' +
          'Retry when they are back, or "forget" those that are gone for good.',
      )
    }
    if (!hasReceivers() && engine.entryCount > 0) {
      throw new UnavailableError("No other member can take this node's data. Add one first, or just stop this node.")
    }
  }

  checkReceivers()
  await chord.announce('leaving')
  try {
    // A full receiver fetches the same entries and fails for ever. So bytes sent count as progress only up to the most
    // that a real handoff could send.
    const mostSent = sentBytes() + MAX_REPLICAS * engine.storedBytes
    let progress = { count: Infinity, sent: 0, at: 0 }
    // A write that was accepted just before the announcement may still be on its way to the disk.
    do {
      await sleep(clock, CHECK_MS, signal)
      checkReceivers()
      if (remaining() < progress.count || Math.min(sentBytes(), mostSent) > progress.sent + 4 * MiB) {
        progress = { count: remaining(), sent: sentBytes(), at: clock.now() }
        onProgress?.({ remainingBytes: engine.entryCount === 0 ? 0 : engine.storedBytes })
      } else if (clock.now() - progress.at > LEAVE_STALL_MS) {
        const advice =
          engine.entryCount > 0
            ? 'Check that they are running and have room.'
            : 'Only its part in transactions is left, and handing that on needs hosts that do not answer. "ringstore transactions" names them. Start them, or "forget" those that are gone for good.'
        throw new UnavailableError(
          `The other members have taken nothing for ${LEAVE_STALL_MS / 1000} s, so this node stays. ${advice}`,
        )
      }
    } while (remaining() > 0)
  } catch (error) {
    await chord.announce('joining')
    throw error
  }
  await forgetRing?.()
  await chord.announce('left')
}
