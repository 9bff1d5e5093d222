import { equals } from 'uint8arrays/equals'
import { InvalidInputError } from '../../errors.ts'
import { MAX_REPLICAS } from '../../limits.ts'
import { fromHex } from '../../ring/hash.ts'
import { idFromBytes, WHOLE_RING, type Arc, type Id } from '../../ring/id.ts'
import { CustodyRecord, type ArcRecord, type Lineage } from '../pb/custody.ts'
import { ArcMap, type Piece } from './arc-map.ts'
import { MAX_LINEAGES, MAX_PARTIAL_HOSTS, MAX_RECORDED_ARCS } from './limits.ts'
import { textOf, trusteesOf } from './lineage.ts'

/** No peer id is longer. */
const MAX_HOST_LENGTH = 64

/** A custody record as it is kept in memory. */
export interface Custodians extends CustodyRecord {
  /** Equal for records that say the same. */
  text: string
  /** A record is sent and saved far more often than it changes, so it is encoded once. */
  encoded?: Uint8Array
}

export function custodians(epoch: number, lineages: Lineage[]): Custodians {
  return { epoch, lineages, text: lineages.map(textOf).join(';') }
}

export function isWellFormed(lineage: Lineage): boolean {
  return (
    lineage.whole.length <= 2 * MAX_REPLICAS &&
    lineage.partial.length <= MAX_PARTIAL_HOSTS &&
    trusteesOf(lineage).every(({ host }) => host.length <= MAX_HOST_LENGTH)
  )
}

export function toWire({ arc, value }: Piece<Custodians>): ArcRecord {
  const record = value && (value.encoded ??= new Uint8Array(CustodyRecord.encode(value)))
  return { after: fromHex(arc.after), through: fromHex(arc.through), record }
}

function decode(record: Uint8Array): Custodians {
  const { epoch, lineages } = CustodyRecord.decode(record)
  if (lineages.length > MAX_LINEAGES || !lineages.every(isWellFormed))
    throw new InvalidInputError('A custody record names too many hosts.')
  // A copy, since a view would keep the whole message.
  return { ...custodians(epoch, lineages), encoded: new Uint8Array(record) }
}

/**
 * The higher epoch wins. A tie goes by text, so that all hosts pick the same record, and the loser's author makes its
 * change again.
 */
function isNewer(a: Custodians | undefined, b: Custodians | undefined): boolean {
  return a !== undefined && (b === undefined || a.epoch > b.epoch || (a.epoch === b.epoch && a.text > b.text))
}

interface Reading {
  pieces: Piece<Custodians>[]
  stamp?: string
  lineages?: Lineage[]
}

/** The newest custody record that this host has seen of each arc. */
export class CustodyRecords {
  /** Counts the changes. */
  version = 0
  private readonly map = new ArcMap<Custodians>((a, b) => a?.epoch === b?.epoch && a?.text === b?.text)
  /** What has been read of each arc since the last change. A round asks about the same arcs again and again. */
  private readings = new WeakMap<Arc, Reading>()

  fromWire({ after, through, record }: ArcRecord): Piece<Custodians> {
    const arc = { after: idFromBytes(after), through: idFromBytes(through) }
    if (record === undefined) return { arc, value: undefined }
    const ours = this.map.at(arc.through)
    return { arc, value: ours?.encoded !== undefined && equals(ours.encoded, record) ? ours : decode(record) }
  }

  at(id: Id): Custodians | undefined {
    return this.map.at(id)
  }

  within(arc: Arc): Piece<Custodians>[] {
    return this.read(arc).pieces
  }

  /** Changes whenever a record in the arc does. */
  stampOf(arc: Arc): string {
    const reading = this.read(arc)
    return (reading.stamp ??= reading.pieces.map(({ value }) => `${value?.epoch}/${value?.text}`).join())
  }

  lineagesIn(arc: Arc): Lineage[] {
    const reading = this.read(arc)
    return (reading.lineages ??= reading.pieces.flatMap(({ value }) => value?.lineages ?? []))
  }

  all(): Piece<Custodians>[] {
    return this.map.within(WHOLE_RING).filter(({ value }) => value !== undefined)
  }

  /** Takes a record wherever it is the newer, and says whether it was anywhere. */
  merge({ arc, value }: Piece<Custodians>): boolean {
    const older = this.within(arc).filter((piece) => isNewer(value, piece.value))
    if (older.length === 0 || this.map.size >= MAX_RECORDED_ARCS) return false
    for (const piece of older) this.map.set(piece.arc, value)
    this.readings = new WeakMap()
    this.version++
    return true
  }

  newerThan({ arc, value }: Piece<Custodians>): Piece<Custodians>[] {
    return this.within(arc).filter((piece) => isNewer(piece.value, value))
  }

  keepOnly(arcs: Arc[]): void {
    const [kept, sizeBefore] = [arcs.flatMap((arc) => this.map.within(arc)), this.map.size]
    this.map.set(WHOLE_RING, undefined)
    for (const { arc, value } of kept) this.map.set(arc, value)
    this.readings = new WeakMap()
    if (this.map.size !== sizeBefore) this.version++
  }

  private read(arc: Arc): Reading {
    let reading = this.readings.get(arc)
    if (reading === undefined) this.readings.set(arc, (reading = { pieces: this.map.within(arc) }))
    return reading
  }
}
