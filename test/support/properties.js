import * as fc from 'fast-check'

/** Fixed, so that a run never passes or fails by luck. Set SEED to look further. */
const seed = Number(process.env.SEED ?? 1)

export function holds(property, numRuns = 200) {
  return fc.assert(property, { seed, numRuns })
}

/** Ids, with many at the ends of the ring and next to each other. */
export const ids = fc
  .oneof(fc.bigInt(0n, 2n ** 256n - 1n), fc.bigInt(-20n, 20n))
  .map((value) => BigInt.asUintN(256, value).toString(16).padStart(64, '0'))

export const arcs = fc.record({ after: ids, through: ids })
