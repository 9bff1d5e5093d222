// A replaced state's place among those that its host keeps, as hex: its entry's id, when the host dropped it, and some
// digits that only the host reads.

import { ID_BYTES } from '../ring/id.ts'

export const PLACE = { idDigits: 2 * ID_BYTES, timeDigits: 12, restDigits: 46 }
export const PLACE_DIGITS = PLACE.idDigits + PLACE.timeDigits + PLACE.restDigits

/** It takes a place, or a label that ends in one. */
export function timeIn(place: string): number {
  return Number.parseInt(place.slice(-PLACE.restDigits - PLACE.timeDigits, -PLACE.restDigits), 16)
}
