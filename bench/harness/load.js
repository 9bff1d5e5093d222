import { setTimeout as sleep } from 'node:timers/promises'

export async function timed(work) {
  const start = performance.now()
  const result = await work()
  return { result, seconds: (performance.now() - start) / 1000 }
}

/** Resolves once `performance.now()` has reached this time. A timer alone may fire a little early. */
export async function until(time) {
  while (performance.now() < time) await sleep(time - performance.now())
}

/** Calls `work(0)` to `work(count - 1)` with a fixed number in flight, and returns the calls per second. */
export async function rateOf(count, inFlight, work) {
  let next = 0
  const lane = async () => {
    while (next < count) await work(next++)
  }
  const start = performance.now()
  await Promise.all(Array.from({ length: inFlight }, lane))
  return (count * 1000) / (performance.now() - start)
}

/** Calls `work` on each item, one at a time, and returns the percentiles of the calls' times in ms. */
export async function latencyOf(items, work) {
  const timesMs = []
  for (const item of items) timesMs.push((await timed(() => work(item))).seconds * 1000)
  return percentilesOf(timesMs)
}

/**
 * Starts calls on a fixed schedule, and times each from when it was due. A fixed number in flight would send fewer
 * calls during a stall, and so hide it from the percentiles.
 */
export async function steadyLoad(items, perSecond, work) {
  const calls = []
  const errors = []
  const start = performance.now()
  for (const [index, item] of items.entries()) {
    const dueAt = start + (index * 1000) / perSecond
    await until(dueAt)
    const call = work(item).catch((error) => errors.push(error.message))
    calls.push(call.then(() => performance.now() - dueAt))
  }
  return { ms: percentilesOf(await Promise.all(calls)), errors }
}

/** By nearest rank. */
export function percentilesOf(samples) {
  const sorted = samples.toSorted((a, b) => a - b)
  const at = (perMille) => sorted[Math.ceil((sorted.length * perMille) / 1000) - 1]
  return { p50: at(500), p99: at(990), 'p99.9': at(999), slowest: at(1000) }
}

/**
 * Runs each contender in turn, round after round, so that a slow spell of the machine falls on all of them.
 * The first round warms up and is left out. Returns each contender's results.
 */
export async function inTurns(repeats, ...contenders) {
  const results = contenders.map(() => [])
  for (let round = 0; round <= repeats; round++) {
    process.stderr.write(round === 0 ? '  warm-up\n' : `  repeat ${round} of ${repeats}\n`)
    for (const [index, contender] of contenders.entries()) {
      const result = await contender(round)
      if (round > 0) results[index].push(result)
    }
  }
  return results
}

/** Like `Promise.all` over a map, with a fixed number in flight. */
export async function mapInFlight(items, inFlight, work) {
  const results = []
  await rateOf(items.length, inFlight, async (index) => (results[index] = await work(items[index])))
  return results
}
