// Why this patch: node-datachannel, the native module under libp2p's WebRTC, never releases the data channel of a
// failed dial, or one that opens as its connection ends. Such a channel keeps the process from exiting.

import { createRequire } from 'node:module'
import { SECOND_MS } from '../../limits.ts'
import { openChannels } from './webrtc.ts'

/** Long enough after a stop for libp2p to have closed every connection. */
const GRACE_MS = SECOND_MS
let runningNodes = 0
let timer: NodeJS.Timeout | undefined

/**
 * Releases stuck channels once `stop` has been signalled. The only way is the module's `cleanup()`, which ends all WebRTC
 * in the process, an application's own included. So it waits until every node has stopped and the process has no socket
 * or timer left, and does nothing unless a channel is stuck.
 */
export function freeStuckChannelsAfter(stop: AbortSignal, onError: (error: unknown) => void): void {
  const free = (): void => {
    if (openChannels.size === 0) return
    if (process.getActiveResourcesInfo().some((name) => /^(TCP|UDP|Timeout)/.test(name))) {
      timer?.refresh()
      return
    }
    try {
      const native = createRequire(import.meta.url)('node-datachannel') as { cleanup(): void }
      native.cleanup()
      openChannels.clear()
    } catch (error) {
      onError(error)
    }
  }
  if (stop.aborted) return
  runningNodes++
  clearTimeout(timer)
  stop.addEventListener('abort', () => {
    if (--runningNodes === 0) timer = setTimeout(free, GRACE_MS).unref()
  })
}
