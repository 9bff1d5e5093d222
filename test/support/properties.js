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

/** Noise, or the good bytes with some changed, added or cut off. */
export function damaged(good) {
  const spliced = fc.tuple(fc.nat(good.length), fc.nat(4), fc.uint8Array({ maxLength: 4 }))
  return fc
    .oneof(
      fc.uint8Array({ maxLength: 200 }),
      spliced.map(([at, cut, added]) => Buffer.concat([good.subarray(0, at), added, good.subarray(at + cut)])),
      fc.nat(good.length).map((length) => good.subarray(0, length)),
    )
    .filter((bytes) => Buffer.compare(bytes, good) !== 0)
}
