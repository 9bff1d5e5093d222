import { InvalidInputError } from '../errors.ts'

const MAX_NAME_LENGTH = 200

/** What a user calls a space or a volume. */
export interface Name {
  shown: string
  /** The same for names that differ only in case, in how accents are encoded, or in spaces around them. */
  key: string
}

export function checkName(name: string, of: 'space' | 'volume' = 'space'): Name {
  const shown = typeof name === 'string' ? name.trim().normalize() : ''
  if (/^\W*ringstore(1|-space1|-volume1|-secret1)/i.test(shown))
    throw new InvalidInputError(`That is an invite, a token or a secret, and not a ${of}'s name.`)
  if (shown === '' || shown.length > MAX_NAME_LENGTH || /\p{Cc}/u.test(shown)) {
    throw new InvalidInputError(`A ${of}'s name is one line of 1 to ${MAX_NAME_LENGTH} characters.`)
  }
  return { shown, key: shown.toLowerCase() }
}
