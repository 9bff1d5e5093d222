import { once } from 'node:events'
import { fstatSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { addAbortSignal } from 'node:stream'
import { setImmediate } from 'node:timers/promises'
import type { Command } from 'commander'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { unquoted } from './arguments.ts'
import { note } from './output.ts'

/** Far above any token or secret, however it has been spaced out. */
const MAX_PASTED_BYTES = 4096

/** Whether someone is there to see a question and answer it. */
export function isInteractive(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY
}

/** Gives the work standard input as a stream of bytes. */
export async function withInput<Result>(work: (input: AsyncIterable<Uint8Array>) => Promise<Result>): Promise<Result> {
  if (fstatSync(0).isDirectory())
    throw new InvalidInputError('Standard input is a folder. To store one, give its path to "add".')
  if (process.stdin.isTTY) note('Reading from the terminal. End with Ctrl-D.')
  try {
    return await work(process.stdin)
  } finally {
    // After a failure, an input that stays open would keep the process alive.
    process.stdin.destroy()
  }
}

/** A token or secret from a prompt that does not show it, or else from standard input. */
export async function readPasted(noun: string, signal: AbortSignal): Promise<string> {
  const text = process.stdin.isTTY
    ? await ask(`Paste the ${noun} (it is not shown): `, { signal, hidden: true })
    : await readPiped(noun, signal)
  if (text === undefined || text.trim() === '')
    throw new InvalidInputError(`No ${noun} was given. Paste it at the prompt, or pipe it in.`)
  return text
}

/** The token that a command was given before a name, or with `-` is to ask for. */
export async function readToken(given: string, command: Command, signal: AbortSignal): Promise<string> {
  const token = given === '-' ? await readPasted('token', signal) : given
  if (!/^ringstore-(space|volume)1/i.test(unquoted(token).replace(/[\s\p{Cf}]/gu, ''))) {
    command.error(
      'error: Give the token first, and then a name. A token begins with "ringstore-space1" or "ringstore-volume1".',
    )
  }
  return token
}

async function readPiped(noun: string, signal: AbortSignal): Promise<string> {
  addAbortSignal(signal, process.stdin)
  return withInput(async (input) => {
    let bytes = Buffer.alloc(0)
    for await (const chunk of input) {
      bytes = Buffer.concat([bytes, chunk])
      if (bytes.length > MAX_PASTED_BYTES) {
        throw new TooLargeError(`The input has over ${MAX_PASTED_BYTES} bytes. Give the ${noun} and nothing else.`)
      }
    }
    return bytes.toString()
  })
}

/** Asks on the terminal, and waits as long as it takes. Ctrl-D gives `undefined`. */
export async function ask(
  question: string,
  { signal, hidden = false }: { signal: AbortSignal; hidden?: boolean },
): Promise<string | undefined> {
  // As a terminal with no output, readline takes over the echo and shows nothing. Ctrl-C then reaches it as a key.
  const reader = createInterface({ input: process.stdin, terminal: hidden })
  const lines: string[] = []
  reader.on('SIGINT', () => process.emit('SIGINT', 'SIGINT'))
  reader.on('line', (line) => lines.push(line))
  process.stderr.write(question)
  try {
    await Promise.race([once(reader, 'line', { signal }), once(reader, 'close', { signal })])
    // A paste with line breaks in it arrives all at once.
    await setImmediate()
    return lines.length === 0 ? undefined : lines.join('\n') + (reader.line ?? '')
  } finally {
    reader.close()
    if (hidden || lines.length === 0) process.stderr.write('\n')
  }
}
