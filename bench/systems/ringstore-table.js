// A client with one large table. It counts chunks by listening at the node's DHash, which is below the public API.
import { DHash } from '../../dist/dhash/dhash.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

const BATCH_ROWS = 100_000

const { createNode } = await importBuilt('ringstore')
const keyOf = (index) => `row ${String(index).padStart(8, '0')}`
const valueOf = (index) => String(index).padEnd(32)
const blocks = { get: 0, put: 0 }
for (const call of Object.keys(blocks)) {
  const original = DHash.prototype[call]
  DHash.prototype[call] = function (key, ...rest) {
    // A key ends in its kind, and a block's is 0.
    if (key.endsWith('00')) blocks[call]++
    return original.call(this, key, ...rest)
  }
}
let invite

/** Each use has a new node, so that nothing of the table is in its memory. */
async function withTable(use) {
  const node = await createNode({ invite })
  try {
    return await use(await node.tables.open('large', { codec: 'text' }))
  } finally {
    await node.stop()
  }
}

async function counting(call, work) {
  const before = blocks[call]
  await work()
  return blocks[call] - before
}

serve({
  connect: (given) => void (invite = given),

  fill: (rows) =>
    withTable(async (table) => {
      for (let first = 0; first < rows; first += BATCH_ROWS) {
        const indexes = Array.from({ length: Math.min(BATCH_ROWS, rows - first) }, (_, index) => first + index)
        await table.batch(indexes.map((index) => ({ type: 'put', key: keyOf(index), value: valueOf(index) })))
      }
      if ((await table.count()) !== rows) throw new Error('The table has the wrong number of rows.')
    }),

  async probe({ rows, count }) {
    const [reads, writes] = [[], []]
    while (reads.length < count) {
      await withTable(async (table) => {
        const index = Math.floor(Math.random() * rows)
        const get = async () => {
          if ((await table.get(keyOf(index))) !== valueOf(index)) throw new Error(`Row ${index} came back wrong.`)
        }
        reads.push(await counting('get', get))
        writes.push(await counting('put', () => table.put(`${keyOf(index)}+`, valueOf(index))))
      })
    }
    return { reads, writes }
  },

  scan: ({ limit, concurrency }) =>
    withTable(async (table) => {
      // Connections are made first, with rows from the other end.
      await table.scan({ reverse: true, limit: 2000, map: () => 1, reduce: Math.max })
      const start = performance.now()
      const map = ({ key, value }) => Number(key.startsWith(keyOf(Number(value))))
      const right = await table.scan({ limit, concurrency, map, reduce: (sum, each) => sum + each })
      if (right !== limit) throw new Error(`Only ${right} of ${limit} rows were right.`)
      return (limit * 1000) / (performance.now() - start)
    }),
})
