import type { Clock } from './clock.ts'

/** Lets a loop sleep until something has happened. */
export class Bell {
  /** How often it has rung. A loop that also awaits other things can compare this, to notice a ring that it missed. */
  rings = 0
  private readonly sleepers = new Set<(rung: boolean) => void>()

  constructor(private readonly clock: Clock) {}

  ring(): void {
    this.rings++
    for (const wake of this.sleepers) wake(true)
  }

  /** True if the bell rang, and false if the time ran out. Fails if the signal aborts. */
  async wait(timeoutMs: number, signal?: AbortSignal): Promise<boolean> {
    signal?.throwIfAborted()
    const rung = await new Promise<boolean>((resolve) => {
      const wake = (rung: boolean): void => {
        cancel?.()
        signal?.removeEventListener('abort', abort)
        this.sleepers.delete(wake)
        resolve(rung)
      }
      const abort = (): void => wake(false)
      const cancel = timeoutMs === Infinity ? undefined : this.clock.after(timeoutMs, abort)
      signal?.addEventListener('abort', abort)
      this.sleepers.add(wake)
    })
    signal?.throwIfAborted()
    return rung
  }
}

export async function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  await new Bell(clock).wait(delayMs, signal)
}
