// The engines' common suite, with each call passed to the IndexedDB engine in a real tab.
import { describe, expect, test } from 'vitest'
import { engineSuite } from '../storage/engine-suite.js'
import { users } from './support/tabs.js'

const newUser = users(`
  import { IndexedDbCache } from './dist/storage/browser/cache.js'
  import { openDatabase } from './dist/storage/browser/database.js'
  import { openIndexedDbEngine } from './dist/storage/browser/engine.js'
  import { IndexedDbMeta } from './dist/storage/browser/meta.js'
  Object.assign(globalThis, { IndexedDbCache, openDatabase, openIndexedDbEngine, IndexedDbMeta })
`)
const CALLS = 'head get put insert update delete list find summarize totals getMeta setMeta shredMeta close'.split(' ')

async function openInTab() {
  const tab = await (await newUser()).tab()
  await tab.evaluate(async () => {
    const database = await openDatabase('test')
    globalThis.engine = await openIndexedDbEngine(database, new IndexedDbMeta(database, ''))
  })
  const remote = { storedBytes: 0, entryCount: 0 }
  let batch
  // The calls of one tick go together, so that they race in the tab as they would here.
  async function send() {
    const calls = batch.calls
    batch = undefined
    const { outcomes, ...totals } = await tab.evaluate(async (given) => {
      const failed = ({ name, message }) => ({ error: { name, message } })
      const made = given.map(([call, args]) => engine[call](...args).then((value) => ({ value }), failed))
      return { outcomes: await Promise.all(made), storedBytes: engine.storedBytes, entryCount: engine.entryCount }
    }, calls)
    Object.assign(remote, totals)
    return outcomes
  }
  for (const call of CALLS) {
    remote[call] = async (...args) => {
      batch ??= { calls: [], outcomes: Promise.resolve().then(send) }
      const index = batch.calls.push([call, args]) - 1
      const { value, error } = (await batch.outcomes)[index]
      if (error !== undefined) throw Object.assign(new Error(), error)
      return value
    }
  }
  return remote
}

describe('the IndexedDB engine', () => engineSuite(openInTab))

test('the cache stays within its size, and drops what was used longest ago', async () => {
  const tab = await (await newUser()).tab()
  const kept = await tab.evaluate(async () => {
    const cache = new IndexedDbCache(await openDatabase('test'), 35_000)
    for (const key of ['a', 'b', 'c', 'a', 'd']) {
      if ((await cache.get(key)) === undefined) cache.put(key, new Uint8Array(10_000))
      await cache.flush()
      // Uses are told apart by the clock.
      for (const now = Date.now(); Date.now() === now;);
    }
    return Promise.all(['a', 'b', 'c', 'd'].map(async (key) => (await cache.get(key)) !== undefined))
  })
  expect(kept).toEqual([true, false, true, true])
})
