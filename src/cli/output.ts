import prettyBytes from 'pretty-bytes'
import { explained, hasCode } from './failure.ts'

/** Characters that a terminal would obey instead of showing, and those that reorder the text around them. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu

/** Writes to stdout, and waits until it has taken the data. */
export async function print(data: string | Uint8Array): Promise<void> {
  const error = await new Promise<unknown>((resolve) => process.stdout.write(data, resolve))
  if (error instanceof Error) throw hasCode(error, 'EPIPE') ? error : explained(error, 'Cannot write the output')
}

/** One line for the user on stderr. It first clears the line, where a progress bar may be. */
export function note(message: string): void {
  process.stderr.write(`${isTerminal() ? '\r\u001b[K' : ''}${escaped(message)}\n`)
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

export function shownSize(bytes: number): string {
  return prettyBytes(bytes, { binary: true })
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString('en-US')} ${count === 1 ? one : many}`
}

function escaped(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)
}
