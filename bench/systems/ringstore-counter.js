// A client that increments counters in transactions. It learns which host leads them from below the public API.
import { Turn } from '../../dist/registers/turn.js'
import { latencyOf, until } from '../harness/load.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

/** Enough to be sure that the commits are not those that were under way at a death. */
const SURE_COMMITS = 20

const { createNode, OutcomeUnknownError, UnavailableError } = await importBuilt('ringstore')
let node, coordinator, load
const take = Turn.take.bind(Turn)
Turn.take = async (...given) => {
  const turn = await take(...given)
  coordinator = turn.coordinator.host
  return turn
}

const open = (name) => node.tables.open(name, { codec: 'json' })

function increment(table) {
  return table.transaction(async (tx) => {
    const count = ((await tx.get('count')) ?? 0) + 1
    tx.put('count', count)
    return count
  })
}

/** As an application would, it tries again at once. The time that this takes counts towards the gap. */
async function incrementPastFailures(table) {
  for (let attempt = () => increment(table); ;) {
    try {
      return await attempt()
    } catch (error) {
      if (error instanceof OutcomeUnknownError) attempt = error.retry
      else if (!(error instanceof UnavailableError)) throw error
    }
  }
}

/** Increments until `commitsLeft` is 0, and gives the longest time between two commits. */
async function longestGapMs(table, state) {
  let [count, longest, lastAt] = [SURE_COMMITS, 0, performance.now()]
  for (; state.commitsLeft > 0; state.commitsLeft--) {
    if ((await incrementPastFailures(table)) !== ++count) throw new Error('An increment was lost, or applied twice.')
    longest = Math.max(longest, performance.now() - lastAt)
    lastAt = performance.now()
  }
  return longest
}

serve({
  connect: async (invite) => void (node = await createNode({ invite, listen: [] })),

  async timeWrites({ name, kind, count }) {
    const table = await open(name)
    const write = kind === 'put' ? (value) => table.put('count', value) : () => increment(table)
    const values = Array.from({ length: count }, (_, index) => index + 2)
    // The first write makes the table, and the first transaction its register.
    await write(1)
    const { p50 } = await latencyOf(values, write)
    if ((await table.get('count')) !== count + 1) throw new Error('The counter is wrong.')
    return p50
  },

  incrementOnce: async (name) => increment(await open(name)),

  /** Increments between two times of the machine's clock. Gives every number that it got, and how many came in time. */
  async incrementBetween({ name, fromMs, toMs }) {
    const table = await open(name)
    const numbers = []
    await until(performance.now() + fromMs - Date.now())
    let inTime = 0
    while (Date.now() < toMs) {
      numbers.push(await increment(table))
      if (Date.now() <= toMs) inTime++
    }
    return { numbers, inTime }
  },

  /** Starts a load that goes on until `endLoad`, and gives the peer id of the host that leads it. */
  async startLoad(name) {
    const table = await open(name)
    for (let commits = 0; commits < SURE_COMMITS; commits++) await increment(table)
    load = { commitsLeft: Infinity }
    load.ended = longestGapMs(table, load)
    return coordinator
  },

  endLoad() {
    load.commitsLeft = SURE_COMMITS
    return load.ended
  },
})
