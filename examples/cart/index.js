// A shopping cart, edited on both sides of a partition and merged with `update`. Run it with `npm run example`.
import assert from 'node:assert/strict'
import { itemsIn, merge, withItem, withoutItem } from './cart.js'
import { startNetwork, until } from './network.js'

const KEY = 'carts/ada'
const JSON_VALUES = { codec: 'json' }

/** `update` hands over every concurrent cart, so each edit also merges whatever came before it. */
function edit(store, change) {
  return store.records.update(KEY, (carts) => change(merge(carts)), JSON_VALUES)
}

/** The items of each concurrent version. */
async function cartsAt(store) {
  const { versions } = await store.records.get(KEY, JSON_VALUES)
  return versions.map(({ value }) => itemsIn(value).join(', ')).sort((a, b) => a.localeCompare(b))
}

const network = await startNetwork()
const { east, west } = network
try {
  // With three copies on four hosts, each half has at least one.
  await east.records.put(KEY, ['bread', 'milk'].reduce(withItem, merge([])), { ...JSON_VALUES, w: 3 })
  console.log(`The cart has: ${(await cartsAt(west)).join(' | ')}`)

  network.partition()
  await edit(east, (cart) => withItem(withoutItem(cart, 'milk'), 'eggs'))
  await edit(west, (cart) => withItem(cart, 'tea'))
  assert.deepEqual(await cartsAt(east), ['bread, eggs'])
  assert.deepEqual(await cartsAt(west), ['bread, milk, tea'])
  console.log('The network splits. The east removes the milk and adds eggs, while the west adds tea.')

  await network.heal()
  await until('the west has both versions', async () => (await cartsAt(west)).length === 2)
  assert.deepEqual(await cartsAt(west), ['bread, eggs', 'bread, milk, tea'])
  console.log(`It heals, and both versions are kept: ${(await cartsAt(west)).join(' | ')}`)

  await edit(west, (cart) => cart)
  await until('the east has the merged cart', async () => (await cartsAt(east)).join(' | ').endsWith('eggs, tea'))
  assert.deepEqual(await cartsAt(east), ['bread, eggs, tea'])
  console.log(`One update merges them, and the milk stays removed: ${(await cartsAt(east)).join(' | ')}`)
} finally {
  await network.stop()
}
