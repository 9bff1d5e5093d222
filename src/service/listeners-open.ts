import { SECOND_MS } from '../limits.ts'
import type { RingstoreComponents } from '../net/components.ts'
import { sleep } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'

/** libp2p opens its listeners while its services start, and tells them nothing when it has finished. */
export async function listenersOpen(
  { addressManager, transportManager }: RingstoreComponents,
  signal: AbortSignal,
): Promise<void> {
  const open = (): number => transportManager.getListeners().filter((listener) => listener.getAddrs().length > 0).length
  // The wait is short. A slower listener, such as a relay, has its address added to the member record when it opens.
  const deadline = systemClock.now() + SECOND_MS
  while (open() < addressManager.getListenAddrs().length && systemClock.now() < deadline)
    await sleep(systemClock, 10, signal)
}
