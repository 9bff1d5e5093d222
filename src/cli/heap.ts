import { setFlagsFromString } from 'node:v8'

/** V8 prints an error for a flag that it lacks. This is the last one known to have the scavenger's: that of Node 24. */
const LAST_V8_WITH_SCAVENGER_CAPACITY = 13

/**
 * A transfer makes buffers that die young, and little else. Left alone, V8 lets them pile up to over 200 MiB, and then
 * marks the whole heap for every few MiB sent. These have it free them early in cheap minor collections instead.
 * Unlike the heap's size limits, they can be set once the process is running.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
  // A minor collection is due once the young buffers take four times this.
  if (Number.parseInt(process.versions.v8, 10) <= LAST_V8_WITH_SCAVENGER_CAPACITY)
    setFlagsFromString('--scavenger-max-new-space-capacity-mb=4')
  setFlagsFromString('--no-parallel-scavenge')
  setFlagsFromString('--heap-growing-percent=100')
}
