import { InvalidInputError } from '../errors.ts'
import { parsePastTimeMs } from './arguments.ts'
import type { Context } from './context.ts'
import { shownTime } from './output.ts'

/** Reads a date, or how long ago. "2d" goes by the ring's time, as this machine's clock may be wrong. */
export async function ringTimeOf(context: Context, text: string): Promise<number> {
  const { clockOffsetMs } = await context.call('status')
  const nowMs = Math.floor(Date.now() - clockOffsetMs)
  const atMs = parsePastTimeMs(text, nowMs)
  if (atMs <= nowMs) return atMs
  throw new InvalidInputError(`That time has not come yet. By the ring's clocks it is ${shownTime(nowMs)}.`)
}
