import { equals } from 'uint8arrays/equals'
import { InvalidInputError } from '../../errors.ts'
import { MAX_REPLICAS } from '../../limits.ts'
import { fromHex } from '../../ring/hash.ts'
import { idFromBytes, WHOLE_RING, type Arc, type Id } from '../../ring/id.ts'
import { CustodyRecord, type ArcRecord, type CopySet } from '../pb/custody.ts'
import { ArcMap, type Piece } from './arc-map.ts'
import { textOf, countedHostsOf } from './copy-set.ts'
import { MAX_COPY_SETS, MAX_PARTIAL_HOSTS, MAX_RECORDED_ARCS } from './limits.ts'

/** No peer id is longer. */
const MAX_HOST_LENGTH = 64

/** A custody record as it is kept in memory. */
export interface KnownRecord extends CustodyRecord {
  /** Equal for records that say the same. */
  text: string
  /** A record is sent and saved far more often than it changes, so it is encoded once. */
  encoded?: Uint8Array
}

export function knownRecord(epoch: number, copySets: CopySet[]): KnownRecord {
  return { epoch, copySets, text: copySets.map(textOf).join(';') }
}

export function isWellFormed(copySet: CopySet): boolean {
  return (
    copySet.whole.length <= 2 * MAX_REPLICAS &&
    copySet.partial.length <= MAX_PARTIAL_HOSTS &&
    countedHostsOf(copySet).every(({ host }) => host.length <= MAX_HOST_LENGTH)
  )
}

export function toWire({ arc, value }: Piece<KnownRecord>): ArcRecord {
  const record = value && (value.encoded ??= new Uint8Array(CustodyRecord.encode(value)))
  return { after: fromHex(arc.after), through: fromHex(arc.through), record }
}

function decode(record: Uint8Array): KnownRecord {
  const { epoch, copySets } = CustodyRecord.decode(record)
  if (copySets.length > MAX_COPY_SETS || !copySets.every(isWellFormed))
    throw new InvalidInputError('A custody record names too many hosts.')
  // A copy, since a view would keep the whole message.
  return { ...knownRecord(epoch, copySets), encoded: new Uint8Array(record) }
}

/**
 * The higher epoch wins. A tie goes by text, so that all hosts pick the same record, and the loser's author makes its
 * change again.
 */
function isNewer(a: KnownRecord | undefined, b: KnownRecord | undefined): boolean {
  return a !== undefined && (b === undefined || a.epoch > b.epoch || (a.epoch === b.epoch && a.text > b.text))
}

interface ArcLookup {
  pieces: Piece<KnownRecord>[]
  stamp?: string
  copySets?: CopySet[]
}

/** The newest custody record that this host has seen of each arc. */
export class CustodyRecords {
  /** Counts the changes. */
  version = 0
  private readonly map = new ArcMap<KnownRecord>((a, b) => a?.epoch === b?.epoch && a?.text === b?.text)
  /** What has been read of each arc since the last change. A round asks about the same arcs again and again. */
  private lookups = new WeakMap<Arc, ArcLookup>()

  fromWire({ after, through, record }: ArcRecord): Piece<KnownRecord> {
    const arc = { after: idFromBytes(after), through: idFromBytes(through) }
    if (record === undefined) return { arc, value: undefined }
    const ours = this.map.at(arc.through)
    return { arc, value: ours?.encoded !== undefined && equals(ours.encoded, record) ? ours : decode(record) }
  }

  at(id: Id): KnownRecord | undefined {
    return this.map.at(id)
  }

  within(arc: Arc): Piece<KnownRecord>[] {
    return this.read(arc).pieces
  }

  /** Changes whenever a record in the arc does. */
  stampOf(arc: Arc): string {
    const lookup = this.read(arc)
    return (lookup.stamp ??= lookup.pieces.map(({ value }) => `${value?.epoch}/${value?.text}`).join())
  }

  copySetsIn(arc: Arc): CopySet[] {
    const lookup = this.read(arc)
    return (lookup.copySets ??= lookup.pieces.flatMap(({ value }) => value?.copySets ?? []))
  }

  all(): Piece<KnownRecord>[] {
    return this.map.within(WHOLE_RING).filter(({ value }) => value !== undefined)
  }

  /** Takes a record wherever it is the newer, and says whether it was anywhere. */
  merge({ arc, value }: Piece<KnownRecord>): boolean {
    const older = this.within(arc).filter((piece) => isNewer(value, piece.value))
    if (older.length === 0 || this.map.size >= MAX_RECORDED_ARCS) return false
    for (const piece of older) this.map.set(piece.arc, value)
    this.lookups = new WeakMap()
    this.version++
    return true
  }

  newerThan({ arc, value }: Piece<KnownRecord>): Piece<KnownRecord>[] {
    return this.within(arc).filter((piece) => isNewer(piece.value, value))
  }

  keepOnly(arcs: Arc[]): void {
    const [kept, sizeBefore] = [arcs.flatMap((arc) => this.map.within(arc)), this.map.size]
    this.map.set(WHOLE_RING, undefined)
    for (const { arc, value } of kept) this.map.set(arc, value)
    this.lookups = new WeakMap()
    if (this.map.size !== sizeBefore) this.version++
  }

  private read(arc: Arc): ArcLookup {
    let lookup = this.lookups.get(arc)
    if (lookup === undefined) this.lookups.set(arc, (lookup = { pieces: this.map.within(arc) }))
    return lookup
  }
}
