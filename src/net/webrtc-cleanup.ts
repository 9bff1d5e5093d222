import { createRequire } from 'node:module'
import { SECOND_MS } from '../limits.ts'
import { unclosed } from './webrtc.ts'

/** libp2p has closed every connection by then. */
const GRACE_MS = SECOND_MS
let running = 0
let timer: NodeJS.Timeout | undefined

/**
 * The native module never lets go of the data channel of a failed dial, or of one that appears as its connection ends,
 * and that keeps the process alive. Its one cure ends all WebRTC in the process, so it is used only when there is such a
 * channel, every node has stopped, and the process has no socket or timer left, as an application with WebRTC of its own would.
 */
export function freeStuckChannelsAfter(stop: AbortSignal, onError: (error: unknown) => void): void {
  const free = (): void => {
    if (unclosed.size === 0) return
    if (process.getActiveResourcesInfo().some((name) => /^(TCP|UDP|Timeout)/.test(name))) {
      timer?.refresh()
      return
    }
    try {
      const native = createRequire(import.meta.resolve('@libp2p/webrtc'))('node-datachannel') as { cleanup(): void }
      native.cleanup()
      unclosed.clear()
    } catch (error) {
      onError(error)
    }
  }
  if (stop.aborted) return
  running++
  clearTimeout(timer)
  stop.addEventListener('abort', () => {
    if (--running === 0) timer = setTimeout(free, GRACE_MS).unref()
  })
}
