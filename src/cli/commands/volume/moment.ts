// Reads what a user types for an earlier state of a volume: a snapshot's id, or a time.

import { InvalidArgumentError, Option } from 'commander'
import { parsePastTimeMs, unquoted } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { shownTime } from '../../output.ts'
import { ringTimeOf } from '../../ring-time.ts'

export type MomentParams = { snapshot: string } | { atMs: number }

/** An id begins with its time, and so with a zero for some centuries. That tells it from "2d", which is hex too. */
const ID = /^0[\da-f]+$/
const TIME_OF_DAY = /^(?:(today|yesterday),? )?(?:at )?(\d\d?)(:\d\d(?::\d\d)?)? ?([ap]m)?$/
const WORDS = new Map([
  ['now', '1ms'],
  ['yesterday', '1d'],
])

export const MOMENT_HELP =
  'an id from "ringstore volume log", or a time such as "2026-12-31 14:30", "2 hours ago" or yesterday'

export function atOption(): Option {
  return new Option('--at <snapshot|time>', `take the volume as it was: ${MOMENT_HELP}`).argParser(parseMoment)
}

/** Gives an id, or a time in a form that `ringTimeOf` reads. */
export function parseMoment(input: string, _previous?: unknown, now = new Date()): string {
  // The case of a unit is kept, since "M" could be minutes or months.
  const typed = unquoted(input).replace(/\s+/g, ' ')
  const text = typed.toLowerCase()
  if (ID.test(text)) return text
  const time = WORDS.get(text) ?? dateIn(text, now) ?? typed.replace(/^(an?|one|last) /i, '1 ')
  try {
    parsePastTimeMs(time)
  } catch (error) {
    if (/^\d+ ?M\b/.test(time)) throw error
    throw new InvalidArgumentError(`Give ${MOMENT_HELP}.`)
  }
  return time
}

/** The date for "today", "14:30" or "yesterday 9am". */
function dateIn(text: string, now: Date): string | undefined {
  const [, day, hour, rest, half] = TIME_OF_DAY.exec(text === 'today' ? '0:00' : text) ?? []
  if (hour === undefined || (rest ?? half) === undefined || (half !== undefined && Number(hour) > 12)) return undefined
  const date = new Date(now)
  if (day === 'yesterday') date.setDate(date.getDate() - 1)
  const hours = half === undefined ? Number(hour) : (Number(hour) % 12) + (half === 'pm' ? 12 : 0)
  return `${shownTime(date.getTime()).slice(0, 10)} ${hours}${rest ?? ':00'}`
}

/** `moment` is a result of `parseMoment`. */
export async function momentParams(context: Context, moment: string): Promise<MomentParams> {
  if (ID.test(moment)) return { snapshot: moment }
  // The log shows whole seconds, and a time that is copied from it has to include that snapshot.
  const restOfSecondMs = /\d:\d\d:\d\d(?![.\d])/.test(moment) ? 999 : 0
  return { atMs: (await ringTimeOf(context, moment)) + restOfSecondMs }
}

export function shownSnapshot({ id, atMs }: { id: string; atMs: number }): string {
  return `the snapshot ${id} of ${shownTime(atMs)}`
}
