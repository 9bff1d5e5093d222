import { setFlagsFromString } from 'node:v8'

/**
 * A transfer makes buffers that die young, and little else. Left alone, V8 lets them pile up to over 200 MiB, and then
 * marks the whole heap for every few MiB sent. These have it free them early in cheap minor collections instead.
 * Unlike the heap's size limits, they can be set once the process is running.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
  setFlagsFromString('--minor-gc-task-trigger=25')
  setFlagsFromString('--no-parallel-scavenge')
  setFlagsFromString('--heap-growing-percent=100')
}
