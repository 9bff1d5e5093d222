// Texts that a program keeps with a volume, such as a bucket's CORS rules. Each is a reserved row.

import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { textOf } from '../records/author.ts'
import type { Change } from '../tables/draft.ts'
import type { Tree } from '../tables/tree.ts'
import { SETTINGS } from './limits.ts'
import { reservedKey } from './reserved.ts'

export function settingKey(name: string): Uint8Array {
  if (typeof name !== 'string' || name === '' || name.length > SETTINGS.nameChars || !name.isWellFormed())
    throw new InvalidInputError(`A setting's name is Unicode text of 1 to ${SETTINGS.nameChars} characters.`)
  return reservedKey('setting', name)
}

/** Of texts that were set at the same time, the latest counts. */
export async function textAt(tree: Tree, key: Uint8Array): Promise<string | undefined> {
  const cell = (await tree.get(key))?.cells[0]
  return cell && textOf(await tree.chunks.valueOf(cell, key))
}

export function textChange(key: Uint8Array, text: string | undefined): Change {
  if (text === undefined) return { key }
  if (typeof text !== 'string' || !text.isWellFormed())
    throw new InvalidInputError('A setting is Unicode text, or undefined to remove it.')
  const value = fromString(text)
  if (value.length <= SETTINGS.bytes) return { key, value }
  throw new TooLargeError(`A setting may have ${SETTINGS.bytes} bytes, and this one has ${value.length}.`)
}
