import type { Pin } from '../index.ts'
import type { Context } from './context.ts'
import { aligned, shownDuration, shownName, shownSize } from './output.ts'

/** Enough that two pins of a space hardly ever share them. */
const SHORT_ID_DIGITS = 12

export function shortId({ id }: Pin): string {
  return id.slice(0, SHORT_ID_DIGITS)
}

/** Whoever can write to a space chooses what its pins say, so every field is made safe to show. */
export function pinTable(pins: Array<Pin & { ours: boolean }>, nowMs: number): string[] {
  if (pins.length === 0) return []
  const rows = pins.map((pin) => [
    shortId(pin),
    shownName(pin.cid ?? '-'),
    pin.sizeBytes === undefined ? '-' : shownSize(pin.sizeBytes),
    shownDuration(nowMs - pin.createdAtMs),
    stateOf(pin, nowMs),
    pin.ours ? 'this node' : `…${shownName(pin.node.slice(-8))}`,
    shownName(pin.name || '-'),
  ])
  return aligned([['PIN', 'CID', 'SIZE', 'AGE', 'STATE', 'BY', 'NAME'], ...rows])
}

/** What a command has made of some pins. */
export async function pinLines(context: Context, pins: Pin[]): Promise<string[]> {
  const nowMs = await ringTimeMs(context)
  return pins.map((pin) => {
    const state = pin.state === 'removed' ? 'removed' : stateOf(pin, nowMs)
    return `${shortId(pin)}  ${state}  ${shownName(pin.name || (pin.cid ?? '-'))}`
  })
}

/** Pins are dated by the ring's time, which this machine's clock may be far from. */
export async function ringTimeMs(context: Context): Promise<number> {
  const { clockOffsetMs } = await context.call('status')
  return Date.now() - clockOffsetMs
}

function stateOf({ state, endsAtMs }: Pin, nowMs: number): string {
  if (state === 'unfinished') return 'UNFINISHED'
  if (endsAtMs === undefined) return state
  return state === 'kept'
    ? `expires in ${shownDuration(endsAtMs - nowMs)}`
    : `${state} ${shownDuration(nowMs - endsAtMs)} ago`
}
