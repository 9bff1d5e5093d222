import { PIN_LABEL, pinsOf } from '../blocks/kind.ts'
import type { DHash } from '../dhash/dhash.ts'
import { past } from '../dhash/host/serve-scans.ts'
import { UnavailableError } from '../errors.ts'
import { endedAtMs } from '../pins/pin-record.ts'
import { AREAS } from '../records/kind.ts'
import { readRecord } from '../records/store.ts'
import { toHex } from '../ring/hash.ts'
import { ENTRY_OVERHEAD_BYTES, type Engine, type Key, type Labelled } from '../storage/engine.ts'

/** One round of reads from the ring and one from the disk, so that a page comes well within a call's timeout. */
const PAGE = { pins: 64, blocks: 1024 }

/** A place among a host's blocks. With no key, it is after all those of the pin. */
export interface TrashCursor {
  pin: string
  key?: Key | undefined
}

export interface TrashPage {
  /** By account, counted as the accounts themselves are. */
  bytes: Map<string, number>
  next?: TrashCursor | undefined
}

/** Measures the next part of this host's trash. It reads the pins afresh, since the last sweep may be hours old. */
export async function measureTrash(dhash: DHash, engine: Engine, after: TrashCursor | undefined): Promise<TrashPage> {
  const verdicts = new Map<string, Promise<boolean>>()
  const hasEnded = (pin: string): Promise<boolean> => {
    if (!verdicts.has(pin)) verdicts.set(pin, readEnded(dhash, pin))
    return verdicts.get(pin)!
  }
  const start =
    after && (after.key === undefined ? past(PIN_LABEL + after.pin) : { label: PIN_LABEL + after.pin, key: after.key })
  const pins = await pinsAfter(engine, start)
  const ended = await Promise.all(pins.map(hasEnded))

  const bytes = new Map<string, number>()
  async function count(pin: string, key: Key): Promise<void> {
    const head = await engine.head(key)
    const all = head === undefined ? [] : pinsOf(head.state).map(toHex)
    // A block with several pins is met once under each.
    if (all[0] !== pin) return
    for (const other of all) if (!(await hasEnded(other))) return
    const sizeBytes = await sizeOf(engine, key)
    for (const account of head?.accounts?.split(' ') ?? []) bytes.set(account, (bytes.get(account) ?? 0) + sizeBytes)
  }

  let blocksLeft = PAGE.blocks
  for (const pin of pins.filter((_, index) => ended[index])) {
    const places = await engine.find(PIN_LABEL + pin, pin === after?.pin ? start : undefined, blocksLeft)
    await Promise.all(places.map(({ key }) => count(pin, key)))
    blocksLeft -= places.length
    if (blocksLeft === 0) return { bytes, next: { pin, key: places.at(-1)!.key } }
  }
  return { bytes, next: pins.length === PAGE.pins ? { pin: pins.at(-1)! } : undefined }
}

async function pinsAfter(engine: Engine, start: Labelled | undefined): Promise<string[]> {
  const pins: string[] = []
  for (let place = start; pins.length < PAGE.pins;) {
    const [next] = await engine.find(PIN_LABEL, place, 1)
    if (next === undefined) break
    pins.push(next.label.slice(PIN_LABEL.length))
    place = past(next.label)
  }
  return pins
}

/** A pin that cannot be read keeps its blocks, so they are not trash. */
async function readEnded(dhash: DHash, pin: string): Promise<boolean> {
  try {
    const record = await readRecord(dhash, pin, { what: `the pin ${pin}`, prove: 'nothing' })
    return record?.name[0] === AREAS.pin && endedAtMs(record.versions, dhash.clock) !== undefined
  } catch (error) {
    if (error instanceof UnavailableError) return false
    throw error
  }
}

async function sizeOf(engine: Engine, key: Key): Promise<number> {
  const before = (BigInt(`0x${key}`) - 1n).toString(16).padStart(key.length, '0')
  const [listed] = await engine.list({ after: before, through: key }, 1)
  return listed === undefined ? 0 : listed.sizeBytes + ENTRY_OVERHEAD_BYTES
}
