import { DAY_MS, MINUTE_MS, SECOND_MS } from '../limits.ts'

const UNITS = [
  ['years', 365.25 * DAY_MS],
  ['days', DAY_MS],
  ['hours', 60 * MINUTE_MS],
  ['minutes', MINUTE_MS],
] as const

/** Such as `365 days`, whatever the sign. */
export function describeSpan(spanMs: number): string {
  const [unit, unitMs] = UNITS.find(([, each]) => Math.abs(spanMs) >= 2 * each) ?? ['seconds', SECOND_MS]
  return `${Math.round(Math.abs(spanMs) / unitMs)} ${unit}`
}

/** Such as `365 days ahead of` or `3 hours behind`. */
export function describeOffset(offsetMs: number): string {
  return `${describeSpan(offsetMs)} ${offsetMs > 0 ? 'ahead of' : 'behind'}`
}
