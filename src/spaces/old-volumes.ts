// The first release kept each volume in the space of its name, under that space's keys. So a token from that release
// opens both the volume and the space, and cannot be taken back. This file decides which writes and shares to refuse,
// so that such tokens come to expose no more than they already do.

import { InvalidInputError, RingstoreError, UnavailableError } from '../errors.ts'
import { MINUTE_MS, SECOND_MS } from '../limits.ts'
import { factsOf } from '../pins/pin-record.ts'
import { isVolumePin } from '../pins/table-pins.ts'
import { AREAS } from '../records/kind.ts'
import { readRecord, type RecordStore } from '../records/store.ts'
import type { SpaceParts } from './space.ts'

/** A search asks the whole ring, and gateways open a volume every few seconds. Only an old write token can change the answer. */
const SEARCH_AGAIN_MS = { empty: 10 * MINUTE_MS, failed: 5 * SECOND_MS }
const USERS_TABLE = /^(table|list|graph)\//

/** Why a space of the user's own must not be written, or shared. */
export interface Refusals {
  write?: Error
  share?: Error
  /** It has held only a volume, and that is gone. A new space can take its name. */
  vacant?: true
}

/** What one space has held: a volume, anything else, or both. */
export class SpaceHistory {
  private neverHadVolume = false
  private searched: { found: boolean | RingstoreError; until: number } | undefined

  constructor(private readonly space: SpaceParts) {}

  /** Whether the space ever held a volume. No volume is made in a user's space any more, so a "no" is remembered. */
  async hadVolume(signal: AbortSignal | undefined): Promise<boolean> {
    this.neverHadVolume ||= await this.space.withStore(signal, async ({ dhash, author }) => {
      const { id } = author.address(AREAS.table, 'volume/')
      return (await readRecord(dhash, id, { what: "the space's volume", prove: 'absence', signal })) === undefined
    })
    return !this.neverHadVolume
  }

  /**
   * Whether it has ever had a record, a table or a pin that is not its volume's, or else why that is not known. What has
   * been removed counts too, since a token can read it from the trash.
   */
  hadOtherContents(signal: AbortSignal | undefined): Promise<boolean | RingstoreError> {
    return this.space.withStore(signal, async (store) => {
      const { clock } = store.dhash
      if (this.searched !== undefined && clock.now() < this.searched.until) return this.searched.found
      const found = await findOtherContents(store, signal).catch(asAnswer)
      const goodForMs = found === true ? Infinity : SEARCH_AGAIN_MS[found === false ? 'empty' : 'failed']
      this.searched = { found, until: clock.now() + goodForMs }
      return found
    })
  }

  /** With `stale`, the space may have been taken off the user's list since. */
  async refusalsForSpace(name: string, stale: boolean, signal: AbortSignal | undefined): Promise<Refusals> {
    const had = await this.hadVolume(signal).catch(asAnswer)
    if (had === false) return {}
    const [hasVolume, hadOthers] = await Promise.all([
      had === true ? this.space.hasVolume(signal).catch(asAnswer) : had,
      this.hadOtherContents(signal),
    ])
    if (hadOthers instanceof Error) return everything(unknown(name, hadOthers))
    if (hasVolume instanceof Error) {
      const share = unknown(name, hasVolume)
      return hadOthers ? { share } : everything(share)
    }
    if (hasVolume) return hadOthers ? { share: sharedKeys(name) } : everything(onlyVolume(name))
    if (stale) return everything(unknown(name, new UnavailableError('Your list of spaces may be out of date.')))
    return hadOthers ? {} : { ...everything(formerVolume(name)), vacant: true }
  }

  /** Why its volume must not be shared, if it must not. */
  async refusalForVolume(name: string, signal: AbortSignal | undefined): Promise<Error | undefined> {
    const hadOthers = await this.hadOtherContents(signal)
    if (hadOthers instanceof Error) return unknown(name, hadOthers)
    return hadOthers ? sharedKeys(name) : undefined
  }
}

async function findOtherContents(store: RecordStore, signal: AbortSignal | undefined): Promise<boolean> {
  for await (const record of store.everything(signal)) {
    const [area] = record.name
    if (area === AREAS.user) return true
    if (area === AREAS.table && USERS_TABLE.test(store.author.keyOf(record)!)) return true
    if (area === AREAS.pin && !isVolumePin(factsOf(store, record))) return true
  }
  return false
}

/**
 * Returns a Ringstore error instead of throwing it. An outage then refuses only the writes and shares that depend on
 * the failed check, and the space can still be read.
 */
function asAnswer(error: unknown): RingstoreError {
  if (error instanceof RingstoreError) return error
  throw error
}

function everything(refusal: Error): Refusals {
  return { write: refusal, share: refusal }
}

function unknown(name: string, cause: Error): Error {
  return new UnavailableError(
    `An earlier version made "${name}", and it cannot be checked now whether a volume and a space share its keys. ${cause.message}`,
    cause instanceof UnavailableError ? cause : undefined,
  )
}

function sharedKeys(name: string): Error {
  return new InvalidInputError(
    `An earlier version gave the volume "${name}" and the space "${name}" the same keys, so a token would open both. ` +
      `Copy the files into a new volume, which has keys of its own, and then remove this one with "ringstore volume rm".`,
  )
}

function onlyVolume(name: string): Error {
  return new InvalidInputError(
    `An earlier version gave the volume "${name}" the keys of the space of that name, so the volume's tokens would open ` +
      'whatever you put in the space. Use another name for a space, and "ringstore volume share" for the volume.',
  )
}

function formerVolume(name: string): Error {
  return new InvalidInputError(
    `The space "${name}" is empty, and has the keys of a volume that was removed. Create the space again, to give it new ones.`,
  )
}
