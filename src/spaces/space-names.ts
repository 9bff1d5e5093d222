import { InvalidInputError } from '../errors.ts'

const MAX_NAME_LENGTH = 200
const CONFLICT_ID_DIGITS = 6
const CONFLICT_SUFFIX = / \(conflict [0-9a-f]{6}\)$/i

/** What a user calls a space or a volume. */
export interface Name {
  /** Without its suffix. */
  shown: string
  /** The same for names that differ only in case, in how accents are encoded, or in spaces around them. */
  key: string
  /** What `conflictName` has added, if anything. */
  suffix: string
}

export function checkName(name: string, of: 'space' | 'volume' = 'space'): Name {
  const whole = typeof name === 'string' ? name.trim().normalize() : ''
  const shown = whole.replace(CONFLICT_SUFFIX, '')
  if (/^\W*ringstore(1|-space1|-volume1|-secret1)/i.test(shown))
    throw new InvalidInputError(`That is an invite, a token or a secret, and not a ${of}'s name.`)
  if (shown === '' || shown.length > MAX_NAME_LENGTH || /\p{Cc}/u.test(shown)) {
    throw new InvalidInputError(`A ${of}'s name is one line of 1 to ${MAX_NAME_LENGTH} characters.`)
  }
  return { shown, key: shown.toLowerCase(), suffix: whole.slice(shown.length).toLowerCase() }
}

/** Checks a name that is about to be given. */
export function checkNewName(given: string, of: 'space' | 'volume' = 'space'): Name {
  const name = checkName(given, of)
  if (name.suffix === '') return name
  throw new InvalidInputError(`Such a name is kept for a ${of} that has lost its own to another. Pick another name.`)
}

/** For a space or volume that was given a name at the same time as another, and has lost it. */
export function conflictName(name: string, id: string): string {
  return `${name} (conflict ${id.slice(0, CONFLICT_ID_DIGITS)})`
}
