// A shopping cart that can be merged. A plain union of items would bring back whatever one side had removed, so each
// addition is a line with an id of its own, and a removal is a note of the ids that the shopper saw.
import { randomUUID } from 'node:crypto'

/** One cart from any number of concurrent ones, or an empty one from none. The order does not matter. */
export function merge(carts) {
  const removed = new Set(carts.flatMap((cart) => cart.removed))
  const lines = new Map(carts.flatMap((cart) => cart.lines).map((line) => [line.id, line]))
  return { lines: [...lines.values()].filter(({ id }) => !removed.has(id)), removed: [...removed] }
}

export function withItem(cart, item) {
  return { ...cart, lines: [...cart.lines, { id: randomUUID(), item }] }
}

export function withoutItem(cart, item) {
  const removed = cart.lines.filter((line) => line.item === item).map(({ id }) => id)
  return merge([cart, { lines: [], removed }])
}

export function itemsIn(cart) {
  return cart.lines.map(({ item }) => item).sort((a, b) => a.localeCompare(b))
}
