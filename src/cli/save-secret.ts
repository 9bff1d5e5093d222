import { InvalidInputError } from '../errors.ts'
import { unquoted } from './arguments.ts'
import type { Context } from './context.ts'
import { isUnavailable } from './exit-status.ts'
import { ask, isInteractive } from './input.ts'
import { note } from './output.ts'

const PURPOSE =
  'With an invite to the ring, it opens all your spaces on any device. Without it, they are lost with this one.'

/**
 * Adds a space to the user's list, and sees to it that the first comes with the recovery secret. "First" goes by the
 * list and not by whether there is a secret, so that someone who interrupts the question is asked it again.
 */
export async function withSecretSaved<Result>(context: Context, addSpace: () => Promise<Result>): Promise<Result> {
  if (await hasSpaces(context)) return addSpace()
  if (isInteractive()) {
    await confirmSaved(context)
    return addSpace()
  }
  const result = await addSpace()
  note(`Run "ringstore secret", and save your recovery secret away from this device. ${PURPOSE}`)
  return result
}

async function hasSpaces(context: Context): Promise<boolean> {
  let found = false
  try {
    await context.call('spaceList', { onItem: () => void (found = true) })
  } catch (error) {
    // In doubt, it is better to show the secret once too often.
    if (!isUnavailable(error)) throw error
  }
  return found
}

async function confirmSaved(context: Context): Promise<void> {
  const { secret } = await context.call('secret')
  // Not a note, as those leave secrets out.
  process.stderr.write(
    `This is your recovery secret:\n\n  ${secret}\n\n${PURPOSE}\nSave it away from this device, as you would a password.\n\n`,
  )
  try {
    for (;;) {
      const answer = await ask('Type "saved" when you have saved it: ', { signal: context.signal })
      if (answer === undefined)
        throw new InvalidInputError('The input ended before you confirmed. Run the command again.')
      if (/^(saved|yes|y)\W*$/i.test(unquoted(answer))) return
    }
  } catch (error) {
    note('No space was added.')
    throw error
  }
}
