import { setImmediate } from 'node:timers/promises'
import FlatQueue from 'flatqueue'
import { uniformFloat32 } from 'pure-rand/distribution/uniformFloat32'
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus'
import { tagOf } from '../ring/member.ts'
import type { Cancel, Clock } from '../time/clock.ts'

/** The wall clock at the start of every run: the first moment of 2030. */
const EPOCH_MS = Date.UTC(2030, 0)

/** The simulator's clock and random source. Nothing else orders events, so a seed gives the same run every time. */
export class Timeline implements Clock {
  leaptMs = 0
  private nowMs = 0
  private readonly times = new FlatQueue<number>()
  private readonly events = new Map<number, ((() => void) | undefined)[]>()
  private readonly generator: ReturnType<typeof xoroshiro128plus>

  constructor(seed: number) {
    // Seeds that are close give sequences that begin alike, unless they are mixed first.
    this.generator = xoroshiro128plus(tagOf(`${seed}`))
    this.generator.jump()
  }

  now(): number {
    return this.nowMs
  }

  wallMs(): number {
    return EPOCH_MS + this.leaptMs + this.nowMs
  }

  /** Time passes while every machine is suspended: wall clocks move on, and timers and monotonic clocks do not. */
  leap(durationMs: number): void {
    this.leaptMs += durationMs
  }

  random(): number {
    return uniformFloat32(this.generator)
  }

  /** A whole number from `least` to `most`. */
  between(least: number, most: number): number {
    return least + Math.floor(this.random() * (most - least + 1))
  }

  pick<T>(items: readonly T[]): T | undefined {
    return items[this.between(0, items.length - 1)]
  }

  /** A random wait with this mean, as between the events of a Poisson process. */
  exponential(meanMs: number): number {
    return -meanMs * Math.log(1 - this.random())
  }

  /** Time moves in whole milliseconds, and always by at least one, so that a loop of timers cannot stop it. */
  after(delayMs: number, callback: () => void): Cancel {
    const at = this.nowMs + Math.max(1, Math.ceil(delayMs))
    let events = this.events.get(at)
    if (events === undefined) {
      this.events.set(at, (events = []))
      this.times.push(at, at)
    }
    const index = events.push(callback) - 1
    return () => (events[index] = undefined)
  }

  /**
   * Runs for this long, or until `done` holds, which is checked whenever timers have fired. Returns whether it held.
   */
  async run(durationMs: number, done: () => boolean = () => false): Promise<boolean> {
    const end = this.nowMs + Math.ceil(durationMs)
    for (;;) {
      // A turn of the real event loop runs every promise callback, and lets a Ctrl-C in.
      await setImmediate()
      if (done()) return true
      if ((this.times.peek() ?? Infinity) > end) break
      this.nowMs = this.times.pop()!
      for (const event of this.events.get(this.nowMs)!) event?.()
      this.events.delete(this.nowMs)
    }
    this.nowMs = end
    return false
  }

  /** Runs until the promise settles. */
  async finish<T>(promise: Promise<T>, withinMs: number): Promise<T> {
    let settled = false
    const note = (): boolean => (settled = true)
    promise.then(note, note)
    if (await this.run(withinMs, () => settled)) return promise
    throw new Error(`Something that should end had not after ${withinMs / 1000} s.`)
  }

  /**
   * Runs until a costly condition holds, checking it only every `stepMs`. Returns whether it held within `withinMs`.
   */
  async until(condition: () => boolean | Promise<boolean>, withinMs: number, stepMs: number): Promise<boolean> {
    for (const end = this.nowMs + withinMs; !(await condition()); await this.run(stepMs)) {
      if (this.nowMs >= end) return false
    }
    return true
  }
}
