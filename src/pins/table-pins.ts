import { InvalidInputError } from '../errors.ts'
import type { Pin } from './api.ts'

/** The names that tables give the pins of their generations. A volume is two tables: its files, and its uploads. */
const VOLUME_PIN = /^\(the (volume|uploads)\)$/
const TABLE_PIN = /^\(the (table|list|graph)(?: (.*))?\)$/s

/**
 * The name alone does not mark a table's pin, since a user may add a file of any name. The pin of an add always has a
 * CID or is unfinished, and a table's pin is neither.
 */
type Named = Pick<Pin, 'name' | 'cid'> & { unfinished?: true }

export function isVolumePin({ name, cid, unfinished }: Named): boolean {
  return cid === undefined && unfinished === undefined && VOLUME_PIN.test(name)
}

/** Whether a table or a volume keeps its blocks under this pin. Only the table knows when it no longer needs them. */
export function isTablePin(pin: Named): boolean {
  return isVolumePin(pin) || (pin.cid === undefined && pin.unfinished === undefined && TABLE_PIN.test(pin.name))
}

/** Refuses to let a user end a table's pin, now or by giving it a lifetime. */
export function checkNotTablePin(id: string, pin: Named): void {
  if (!isTablePin(pin)) return
  const refusal = 'so it cannot be removed or given a lifetime.'
  if (isVolumePin(pin)) {
    throw new InvalidInputError(
      `The pin ${id} keeps the files of a volume, ${refusal} ` +
        'To free its history, use "ringstore volume prune NAME". To free all of it, use "ringstore volume rm NAME".',
    )
  }
  const [, kind, name = ''] = TABLE_PIN.exec(pin.name)!
  throw new InvalidInputError(
    `The pin ${id} keeps the ${kind} ${JSON.stringify(name)}, ${refusal} To free the ${kind}, open it and call destroy().`,
  )
}
