import prettyBytes from 'pretty-bytes'
import type { HostRef } from '../index.ts'
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../limits.ts'
import { explained, hasCode } from '../system-errors.ts'
import { hostLabel } from '../words.ts'

/** Characters that a terminal would obey instead of showing, and those that reorder the text around them. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu

const TIME_UNITS = [
  ['d', DAY_MS],
  ['h', 60 * MINUTE_MS],
  ['m', MINUTE_MS],
] as const

/** An invite, token or recovery secret, even one that has lost its first letters or been wrapped. */
const SECRET =
  /(ringstore1|ringstore-(?:space|secret)1|(?:space|secret)1(?=[a-z2-7]{40}))[a-z2-7]+(?:(?:\s|\\n)+[a-z2-7]{20,})*/gi

/** Writes to stdout, and waits until it has taken the data. */
export async function print(data: string | Uint8Array): Promise<void> {
  const error = await new Promise<unknown>((resolve) => process.stdout.write(data, resolve))
  if (error instanceof Error) throw hasCode(error, 'EPIPE') ? error : explained(error, 'Cannot write the output')
}

/** One line for the user on stderr. It first clears the line, where a progress bar may be. */
export function note(message: string): void {
  process.stderr.write(`${isTerminal() ? '\r\u001b[K' : ''}${escaped(withoutSecrets(message))}\n`)
}

/** Errors repeat arguments, and a secret that was pasted in the wrong place must not reach a log that way. */
export function withoutSecrets(text: string): string {
  return text.replace(SECRET, '$1…')
}

export function isTerminal(): boolean {
  return process.stderr.isTTY && process.env.TERM !== 'dumb'
}

/** JSON that is also safe to show. */
export function jsonText(value: object | string): string {
  return escaped(JSON.stringify(value))
}

/** A name as it is, or in JSON's quotes if it has characters that cannot be shown. */
export function shownName(name: string): string {
  return escaped(name) === name && !name.startsWith('"') ? name : jsonText(name)
}

/** With the whole peer id, since a name proves nothing. */
export function shownHost({ peerId, name }: HostRef): string {
  return shownName(hostLabel({ host: peerId, name }, 'full'))
}

/** Enough of a user's or a device's key for a command to take. */
export function shownKey(key: string): string {
  return key.slice(0, 16)
}

/** Text with its lines and tabs, but nothing else that a terminal would obey. */
export function shownText(text: string): string {
  return text.replace(/[^\t\n]+/g, escaped)
}

/** In its largest unit, to the nearest one. */
export function shownDuration(durationMs: number): string {
  const [unit, unitMs] = TIME_UNITS.find(([, length]) => durationMs >= 2 * length) ?? ['s', SECOND_MS]
  return `${Math.max(0, Math.round(durationMs / unitMs))}${unit}`
}

/** Local time, as `2026-12-31 23:59:59`. */
export function shownTime(atMs: number): string {
  return new Date(atMs).toLocaleString('sv-SE')
}

/** Rows as lines, with each column but the last padded to its widest cell. */
export function aligned(rows: string[][]): string[] {
  const widths: number[] = []
  for (const row of rows) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)))
  return rows.map((row) =>
    row.map((cell, column) => (column === row.length - 1 ? cell : cell.padEnd(widths[column]!))).join('  '),
  )
}

export function shownSize(bytes: number): string {
  return prettyBytes(bytes, { binary: true })
}

/** In the units that people give one in. */
export function shownQuota(bytes: number | undefined): string {
  return bytes === undefined ? '-' : prettyBytes(bytes, { binary: bytes > 0 && bytes % 1000 !== 0 })
}

function escaped(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)
}
