// A holder's part in a purge. The admin's device may be a stolen one, so nothing is freed until the purge has been in
// force here for the whole trash period, whatever its date says, and however full this host is.

import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { RING } from '../access/log/access-log.ts'
import type { Chord } from '../chord/chord.ts'
import { isLive } from '../chord/sighting.ts'
import type { DHash } from '../dhash/dhash.ts'
import type { Holdings } from '../dhash/host/holdings.ts'
import type { PutRequest } from '../dhash/pb/dhash.ts'
import { finishAll } from '../dhash/repair/fetcher.ts'
import { PAGE_ENTRIES } from '../limits.ts'
import type { NodeAccess } from '../membership/node-access.ts'
import { AREAS, isRecordKey, openRecord, recordLabel, SPACE_TAG_BYTES } from '../records/kind.ts'
import type { OpenedRecord } from '../records/kind.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import type { Key, Labelled } from '../storage/engine.ts'
import { WRONG_CLOCK_MS } from '../time/limits.ts'
import type { SpaceRoot } from './pb/operate.ts'
import { findRoot, ownershipOf, rootOf, spaceOfRoot, storedSpaces } from './space-owners.ts'

const SAVED = 'purges'

export interface PurgeSources {
  access: Pick<NodeAccess, 'log' | 'exchange' | 'authority' | 'doorkeeper' | 'self'>
  chord: Pick<Chord, 'view' | 'cutOff'>
}

export interface PurgedSpacesParts extends PurgeSources {
  dhash: Pick<DHash, 'clock' | 'onError'>
  holdings: Pick<Holdings, 'head' | 'rewrite' | 'engine'>
  trashMs: number
  /** A purge has begun or ended. */
  onChange: () => void
}

/** What a host has noted of a purge that is in force. Both dates are by the agreed time. */
interface Mark {
  /** Since when it has been in force here without a break. */
  sinceMs: number
  /** When the neighbours last showed that it had not been taken back. */
  confirmedAtMs?: number
}

/** How a purge stands for one space. */
export interface Purging {
  sinceMs: number
  /** Its trash period is over. */
  due: boolean
}

export class PurgedSpaces {
  /** By the purge's id. They are saved, so that a restart does not restart the trash period. */
  private readonly marks = new Map<string, Mark>()
  private saved = '[]'

  constructor(private readonly parts: PurgedSpacesParts) {}

  /** Call it once the access log has been loaded. */
  async load(): Promise<void> {
    const { access, holdings, onChange } = this.parts
    this.saved = toString((await holdings.engine.getMeta(SAVED)) ?? fromString('[]'))
    for (const [id, mark] of JSON.parse(this.saved) as [string, Mark][]) this.marks.set(id, mark)
    this.unmarkEnded()
    // A purge that ends and stands again between two sweeps has to start its period afresh.
    access.log.onChange((added) => {
      if (this.unmarkEnded() || added.some(({ kind }) => kind === 'purge')) onChange()
    })
  }

  /** Refuses a write in a purged space. That of a block is known only if this host has a record of its space. */
  async checkWrite(key: Key, { state, space }: Pick<PutRequest, 'state' | 'space'>): Promise<void> {
    const { purges } = this.parts.access.exchange
    if (!purges.any) return
    let root: SpaceRoot | undefined
    if (isRecordKey(key)) root = rootOf(openRecord(state))
    else if (space !== undefined && space.length >= SPACE_TAG_BYTES) root = await findRoot(this.parts.holdings, space)
    const refusal = root && purges.refusal(this.ownersOf(root))
    if (refusal !== undefined) throw refusal
  }

  /** How the purge of a record's space stands, if there is one. */
  purgingOf(record: OpenedRecord): Purging | undefined {
    return this.marks.size === 0 ? undefined : this.purgingOfSpace(rootOf(record))
  }

  get mayHaveDropped(): boolean {
    return [...this.marks.values()].some(({ confirmedAtMs }) => confirmedAtMs !== undefined)
  }

  /** Whether this host drops the record. Pins stay, since a block whose pin cannot be found is kept for ever. */
  drops(state: Uint8Array): boolean {
    const record = openRecord(state)
    return record.name[0] !== AREAS.pin && this.purgingOf(record)?.due === true
  }

  /** Brings the marks up to date, and drops the records that are due. Call it with the clock synced. */
  async sweep(): Promise<void> {
    const { dhash, holdings, onChange } = this.parts
    if (this.unmarkEnded()) onChange()
    this.markNew()
    await this.confirm()
    const text = JSON.stringify([...this.marks])
    // A full disk must not stop the sweep that would free it.
    if (text !== this.saved)
      await holdings.engine.setMeta(SAVED, fromString(text)).then(() => (this.saved = text), dhash.onError)
    if (!this.mayHaveDropped) return
    for await (const id of storedSpaces(holdings.engine)) {
      const root = await findRoot(holdings, fromHex(id))
      if (root !== undefined && this.purgingOfSpace(root)?.due === true) await this.dropRecords(fromHex(id))
    }
  }

  private async dropRecords(space: Uint8Array): Promise<void> {
    const { holdings } = this.parts
    const prefix = recordLabel(space, new Uint8Array(0))
    for (let page: Labelled[] = []; (page = await holdings.engine.find(prefix, page.at(-1), PAGE_ENTRIES)).length > 0;)
      await finishAll(page.map(({ key }) => holdings.rewrite(key, (state) => (this.drops(state) ? undefined : state))))
  }

  /** Anyone who has the shared space's key could claim it as an old space, so it counts as having no owner. */
  private ownersOf(root: SpaceRoot): string[] {
    const { authority, exchange } = this.parts.access
    const shared = authority.sharedSpace()
    if (shared === undefined || shared === toHex(spaceOfRoot(root))) return []
    return exchange.purges.ownersOf(ownershipOf(root))
  }

  private purgingOfSpace(root: SpaceRoot): Purging | undefined {
    const { access, dhash, trashMs } = this.parts
    const { log, exchange } = access
    // A space that has been handed to a purged user gets a whole trash period of its own.
    const handovers = log.lineage(toHex(root.key)).flatMap((user) => log.successionOf(user) ?? [])
    const all = exchange.purges.against(this.ownersOf(root)).flatMap(({ id }) => {
      const mark = this.marks.get(id)
      if (mark === undefined) return []
      const sinceMs = Math.max(mark.sinceMs, ...handovers.map((handover) => log.seenAtMs(handover)))
      const confirmed = (mark.confirmedAtMs ?? -Infinity) >= sinceMs + trashMs
      return { sinceMs, due: confirmed && dhash.clock.provenAgeMs(sinceMs) >= trashMs }
    })
    return all.find(({ due }) => due) ?? all[0]
  }

  private unmarkEnded(): boolean {
    const before = this.marks.size
    if (before === 0) return false
    const inForce = new Set(this.parts.access.exchange.purges.inForce().map(({ id }) => id))
    for (const id of this.marks.keys()) if (!inForce.has(id)) this.marks.delete(id)
    return this.marks.size < before
  }

  private markNew(): void {
    const nowMs = Math.floor(this.parts.dhash.clock.wallMs())
    for (const { id, atMs: signedAtMs } of this.parts.access.exchange.purges.inForce()) {
      const mark = this.marks.get(id)
      // A mark from the future was made while the clock was ahead. One from before the purge was signed was made while it
      // was behind, and would cut the trash period short.
      if (mark === undefined || Math.max(mark.sinceMs, mark.confirmedAtMs ?? 0) > nowMs + WRONG_CLOCK_MS)
        this.marks.set(id, { sinceMs: nowMs })
      else if (signedAtMs <= nowMs) mark.sinceMs = Math.max(mark.sinceMs, signedAtMs)
    }
  }

  /**
   * A host that was off or cut off may have missed that a purge was taken back. So once a period is over, it first reads
   * the roster from every live neighbour. It does so again now and then, for spaces that were handed over later.
   */
  private async confirm(): Promise<void> {
    const { access, chord, dhash, trashMs } = this.parts
    const nowMs = Math.floor(dhash.clock.wallMs())
    const waiting = [...this.marks.values()].filter(
      ({ sinceMs, confirmedAtMs = sinceMs }) =>
        dhash.clock.provenAgeMs(sinceMs) >= trashMs && nowMs - confirmedAtMs >= trashMs,
    )
    if (waiting.length === 0) return
    const neighbours = [...chord.view.neighbourhood.hosts].filter(
      (row) => isLive(row) && row.member.host !== access.self,
    )
    // Judged with the list: hosts that come back during the reading have not been asked.
    if (chord.cutOff) return
    const readings = await Promise.allSettled(neighbours.map(({ member }) => access.exchange.readFrom(member, [RING])))
    // A host that is off the roster keeps its data, since its expulsion may be a thief's.
    if (access.doorkeeper.isOut(access.self) || readings.some(({ status }) => status === 'rejected')) return
    for (const mark of waiting) mark.confirmedAtMs = nowMs
  }
}
