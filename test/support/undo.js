// What the tests of undelete and rollback share.
import { setTimeout as sleep } from 'node:timers/promises'
import { readRecord } from '../../src/records/store.ts'
import { contextOf } from '../../src/records/versions.ts'
import { text } from './nodes.js'

/** A time that is after all writes so far, and before any later one, though dates are whole milliseconds. */
export async function moment() {
  await sleep(5)
  const atMs = Date.now()
  await sleep(5)
  return atMs
}

export const logOf = async (volume) => (await Array.fromAsync(volume.log())).map(({ id }) => id)
export const valueOf = async (space, key) => text((await space.records.get(key))?.value)
export const NOTHING = { records: 0, tables: 0, pins: 0, approximate: 0, lost: 0 }

/** Writes any bytes to a record, as altered code can. */
export async function overwrite(store, area, key, value, as) {
  const address = store.author.address(area, key)
  const { versions } = await readRecord(store.dhash, address.id, { what: key })
  await store.write(address, { value, context: contextOf(versions), ttlMs: Infinity, as }, { w: 3 })
}
