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
