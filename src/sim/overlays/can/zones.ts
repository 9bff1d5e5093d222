import { InvalidInputError } from '../../../errors.ts'
import { sha256, toHex } from '../../../ring/hash.ts'

export const DEFAULT_DIMENSIONS = 2
/** With this many, the largest simulated overlay is under three zones across. */
const MAX_DIMENSIONS = 10
/** Few enough that every edge and coordinate is exact as a number. */
const COORDINATE_BITS = 40
/** A point lies this far past a multiple of the finest cut, so it is never on an edge. */
const OFF_EDGE = 2 ** -(COORDINATE_BITS + 1)

/** A box, named by the half that was taken at each cut: `0` for the lower. Cuts go through the dimensions in turn. */
export type Zone = string
/** One coordinate for each dimension, from 0 up to 1. */
export type Point = number[]

export const WHOLE_TORUS: Zone = ''

/** CAN's key space: a unit cube that wraps round in every dimension. */
export class Torus {
  constructor(private readonly dimensions: number) {
    if (!Number.isInteger(dimensions) || dimensions < 1 || dimensions > MAX_DIMENSIONS)
      throw new InvalidInputError(`CAN has from 1 to ${MAX_DIMENSIONS} dimensions.`)
  }

  /** Each dimension has a hash of its own. */
  pointOf(name: string): Point {
    return Array.from({ length: this.dimensions }, (_, dimension) => {
      const digits = toHex(sha256(`${dimension}/${name}`)).slice(0, COORDINATE_BITS / 4)
      return Number.parseInt(digits, 16) / 2 ** COORDINATE_BITS + OFF_EDGE
    })
  }

  centreOf(zone: Zone): Point {
    return Array.from({ length: this.dimensions }, (_, dimension) => {
      const { low, high } = this.side(zone, dimension)
      return (low + high) / 2 + OFF_EDGE
    })
  }

  /** The square of the distance from a point to the nearest of the zones, which is 0 inside one. */
  distance(zones: Zone[], point: Point): number {
    let least = Infinity
    for (const zone of zones) {
      let sum = 0
      for (let dimension = 0; dimension < this.dimensions; dimension++) {
        const { low, high } = this.side(zone, dimension)
        const at = point[dimension]!
        if (at < low || at > high) sum += Math.min((low - at + 1) % 1, (at - high + 1) % 1) ** 2
      }
      least = Math.min(least, sum)
    }
    return least
  }

  contains(zones: Zone[], point: Point): boolean {
    return this.distance(zones, point) === 0
  }

  /** Whether a zone of one set shares a face with a zone of the other, or overlaps it. */
  touch(these: Zone[], those: Zone[]): boolean {
    return these.some((a) => those.some((b) => this.meet(a, b)))
  }

  checkPoint(point: Point): void {
    if (point.length !== this.dimensions || !point.every((at) => at >= 0 && at < 1))
      throw new InvalidInputError(`A point has ${this.dimensions} coordinates, each from 0 up to 1.`)
  }

  checkZones(zones: Zone[]): void {
    if (zones.some((zone) => zone.length > COORDINATE_BITS * this.dimensions || /[^01]/.test(zone)))
      throw new InvalidInputError(`A zone is a string of 0 and 1, with up to ${COORDINATE_BITS} for each dimension.`)
  }

  private meet(a: Zone, b: Zone): boolean {
    let apart = 0
    for (let dimension = 0; dimension < this.dimensions; dimension++) {
      const one = this.side(a, dimension)
      const other = this.side(b, dimension)
      if (one.low < other.high && other.low < one.high) continue
      if (++apart > 1 || (one.high % 1 !== other.low && other.high % 1 !== one.low)) return false
    }
    return true
  }

  private side(zone: Zone, dimension: number): { low: number; high: number } {
    let low = 0
    let width = 1
    for (let cut = dimension; cut < zone.length; cut += this.dimensions) {
      width /= 2
      if (zone[cut] === '1') low += width
    }
    return { low, high: low + width }
  }
}

export function halvesOf(zone: Zone): Zone[] {
  return [`${zone}0`, `${zone}1`]
}

/** The share of the torus that the zones are. */
export function volumeOf(zones: Zone[]): number {
  return zones.reduce((sum, zone) => sum + 2 ** -zone.length, 0)
}

/** What is left of the zones when others are cut out of them. */
export function without(zones: Zone[], taken: Zone[]): Zone[] {
  return zones.flatMap((zone) => {
    if (taken.some((other) => zone.startsWith(other))) return []
    return taken.some((other) => other.startsWith(zone)) ? without(halvesOf(zone), taken) : [zone]
  })
}

/** All that two sets of zones cover, with halves that belong together made whole again. */
export function union(these: Zone[], those: Zone[]): Zone[] {
  return without([WHOLE_TORUS], without([WHOLE_TORUS], [...these, ...those]))
}
