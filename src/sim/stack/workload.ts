import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../../limits.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'
import type { Facts } from './facts.ts'
import type { Answer, Model } from './model.ts'
import type { User } from './user.ts'

/** What every workload is given. */
export interface Setting {
  world: World
  facts: Facts
  people: { resident(machine: Machine): User; newcomer(machine: Machine): User }
  /** Whether the spaces are public. Only then can a block on a disk be told by what it says. */
  public: boolean
}

/** One way in which people use the ring, and the judge of what they are told. */
export interface Workload {
  readonly model: Model
  /** Runs before any fault. */
  prepare(user: User): Promise<void>
  /** The machines on which it can be used, if not all. */
  machines?(): Machine[]
  /** Makes one call, or a few that belong together. */
  use(user: User): Promise<void>
  /** What a program does that starts, writes once and ends. */
  visit?(user: User): Promise<void>
  /** Reads everything from a healed ring, and judges it. It gives the values that are left. */
  check(user: User): Promise<string[]>
  /** Removes all that it has stored. */
  clear(user: User): Promise<void>
}

/** The ways to open a table or volume: the default, and the one for those who would rather go on when hosts are away. */
export const MANNERS = {
  careful: { options: {}, claim: 'current' },
  regardless: { options: { allowStale: true, w: 1 }, claim: 'stale' },
} as const satisfies Record<string, { options: object; claim: Answer['claim'] }>
export type Manner = keyof typeof MANNERS

export function anyManner({ timeline }: World): Manner {
  return timeline.random() < 0.3 ? 'regardless' : 'careful'
}

/** Too large for a row of a table or a volume, so it has a block of its own. */
export const LARGE_BYTES = 9000

/** Some content that says which write it is, and how long it should be. */
export function contentOf(value: string, bytes: number): Uint8Array {
  return fromString(`${value} ${bytes} `.padEnd(bytes, '.'))
}

/** The value that some content stands for. Damaged content gives one that nobody wrote. */
export function valueIn(content: Uint8Array): string {
  const text = toString(content)
  const [value = '', bytes] = text.split(' ', 2)
  const whole = text === `${value} ${bytes} `.padEnd(Number(bytes), '.')
  return whole ? value : `${content.length} damaged bytes`
}

export async function bytesOf(pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<Uint8Array> {
  const all: Uint8Array[] = []
  for await (const piece of pieces) all.push(piece)
  return Buffer.concat(all)
}

/** A few keys are in use all the time, so that writes collide. The rest are left alone for long, so that harm shows. */
export function someKey({ timeline }: World, count: number): string {
  return `k${timeline.between(0, timeline.random() < 0.25 ? 2 : count - 1)}`
}

/** Either one that ends while the faults last, or one that only a leap or a wrong clock can end by then. */
export function someLifetimeMs({ timeline }: World): number {
  return timeline.random() < 0.5 ? timeline.between(20 * SECOND_MS, 2 * MINUTE_MS) : DAY_MS
}
