import { setFlagsFromString } from 'node:v8'

/**
 * A transfer makes buffers that die young, and little else. Left alone, V8 lets them pile up to over 200 MiB, and then
 * marks the whole heap for every few MiB sent. These have it free them early in cheap minor collections instead.
 * Unlike the heap's size limits, they can be set once the process is running.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
  // A minor collection is due once the young buffers take four times this.
  setFlagsFromString('--scavenger-max-new-space-capacity-mb=4')
  setFlagsFromString('--no-parallel-scavenge')
  setFlagsFromString('--heap-growing-percent=100')
}
