// A user's list of volumes: one record for each name, with the volumes that have or had that name. Several devices may
// change it at once, so readers merge its concurrent versions.

import { fromString } from 'uint8arrays/from-string'
import { UnavailableError } from '../errors.ts'
import type { ListOptions } from '../pins/api.ts'
import { asFarAsKnown } from '../pins/pins.ts'
import type { Records } from '../records/api.ts'
import { textOf } from '../records/author.ts'
import { AREAS } from '../records/kind.ts'
import { newWriter, pastOf } from '../records/past.ts'
import type { RecordStore, WithStore } from '../records/store.ts'
import { contextOf, type OpenedVersion } from '../records/versions.ts'
import type { Name } from './space-names.ts'

const PREFIX = 'volume/'
/** Removed volumes that each name remembers. Their keys are the only way to find what they left in the trash. */
const REMEMBERED_REMOVALS = 32

/** One volume on a user's list. */
export interface ListedVolume {
  /** The id of the volume's space. */
  id: string
  name: string
  token: string
  /** The user created the volume, rather than opening it with someone's token. */
  own: boolean
  writable: boolean
  public: boolean
  /** It was made while the list could not be proven current, so the name may have had a volume already. */
  unproven?: true
  /**
   * Another volume won the name. This volume must not inherit the name when the winner is removed, or the holders of
   * its tokens could read whatever is then written under that name.
   */
  displaced?: true
  /** The first release made the volume inside the space of the same name, so it is on the list of spaces. */
  inSpace?: true
  /** How often it has been undeleted. A removal does not count against a listing with a higher number. */
  undeletes?: number
}

/** All that the list says about one name. */
export interface NameListing {
  /** More than one only if devices gave the name to different volumes at once. */
  volumes: ListedVolume[]
  /** The user's own removed volumes that had this name, oldest first. */
  removed: ListedVolume[]
  /** How many volumes have given up the name. The keys of the next volume are derived from this count. */
  removals: number
}

/**
 * What the caller read before it decided on a change. The change reads the list again, but may reach fewer hosts and
 * see an older state, so it uses this too.
 */
export interface ListingAsRead extends Pick<NameListing, 'volumes' | 'removals'> {
  name: Name
}

export interface ListWriteOptions {
  w?: number | undefined
  signal?: AbortSignal | undefined
}

/** A user's volumes by name: one record for each name, in the home space. */
export class VolumeList {
  constructor(
    private readonly records: Records,
    private readonly withStore: WithStore,
  ) {}

  /** The last reachable state, which is `stale` unless it is proven to be the present one. */
  async read({ key }: Name, signal: AbortSignal | undefined): Promise<NameListing & { stale: boolean }> {
    try {
      const found = await this.records.get<NameListing>(PREFIX + key, { codec: 'json', signal })
      const stale = found?.stale === true
      return { ...merged(found?.versions.map(({ value }) => value) ?? []), stale }
    } catch (error) {
      if (error instanceof UnavailableError) return { ...merged([]), stale: true }
      throw error
    }
  }

  async all({ signal, onIncomplete }: ListOptions): Promise<NameListing[]> {
    const listings: NameListing[] = []
    for await (const { versions } of asFarAsKnown(
      this.records.list<NameListing>({ codec: 'json', prefix: PREFIX, signal, onInvalid: () => undefined }),
      onIncomplete,
    ))
      listings.push(merged(versions.map(({ value }) => value).filter(isSoundListing)))
    return listings
  }

  /** Lists a volume under a name. Does nothing if that volume has been removed meanwhile. */
  add({ name, removals }: ListingAsRead, volume: ListedVolume, options: ListWriteOptions): Promise<void> {
    const edit = ({ volumes, ...listing }: NameListing): NameListing => {
      // A new token for a volume takes the place of the old, which may have been revoked.
      const renewed = volumes.map((other) =>
        other.id === volume.id ? { ...other, token: volume.token, writable: volume.writable } : other,
      )
      return merged([
        { ...listing, volumes: renewed },
        { volumes: [volume], removed: [], removals },
      ])
    }
    return this.change(name, options, edit)
  }

  /** Lists a volume that has been undeleted. It replaces any version of the record that cannot be read. */
  relist(name: Name, volume: ListedVolume, options: ListWriteOptions): Promise<void> {
    const edit = (listing: NameListing): NameListing => {
      const earlier = [volume, ...listing.removed, ...listing.volumes].filter(({ id }) => id === volume.id)
      const undeletes = Math.max(...earlier.map(undeletesOf)) + 1
      return merged([listing, { volumes: [{ ...volume, undeletes }], removed: [], removals: 0 }])
    }
    return this.change(name, options, edit, soundListings)
  }

  /**
   * What the list says of a name now, and every volume of the user's own that it is known to have had under that name,
   * the latest first. Whoever has overwritten the record cannot have taken those from the holders' trash.
   */
  past(
    { key }: Name,
    signal: AbortSignal | undefined,
  ): Promise<{ now: NameListing; readable: boolean; ever: ListedVolume[] }> {
    return this.withStore(signal, async (store) => {
      const { id } = store.author.address(AREAS.user, PREFIX + key)
      const { current, all } = await pastOf(store, id, { what: 'your list of volumes', signal })
      const ever = soundListings(store, id, all).flatMap(({ volumes, removed }) => [
        ...volumes,
        ...removed.toReversed(),
      ])
      const now = soundListings(store, id, current)
      const readable = now.length === current.filter(({ value }) => value !== undefined).length
      return { now: merged(now), readable, ever: distinct(ever).filter(({ own }) => own) }
    })
  }

  /** The ids of the volumes that have a name now. */
  listedIds(signal: AbortSignal | undefined): Promise<Set<string>> {
    return this.withStore(signal, async (store) => {
      const ids = new Set<string>()
      for await (const { id, name, versions } of store.everything(signal))
        if (name[0] === AREAS.user)
          for (const volume of merged(soundListings(store, id, versions)).volumes) ids.add(volume.id)
      return ids
    })
  }

  /** Takes a volume off the list. Any others that lost the name to it keep their conflict names. */
  remove(
    { name, volumes: seen, removals }: ListingAsRead,
    volume: ListedVolume,
    options: ListWriteOptions,
  ): Promise<void> {
    const losers = seen.filter((other) => other.name.toLowerCase() !== name.key)
    // Full hosts have to take it, or a volume could not be removed to make room.
    return this.change(name, { ...options, frees: true }, (listing) => {
      if (listing.removed.some((other) => other.id === volume.id && undeletesOf(other) >= undeletesOf(volume)))
        return listing
      const volumes = listing.volumes
        .filter(({ id }) => id !== volume.id)
        .map((other): ListedVolume => (includes(losers, other) ? { ...other, displaced: true } : other))
      // Someone else's volume lives on, and the user may open it again.
      const undeletes = Math.max(...[volume, ...listing.volumes].filter(({ id }) => id === volume.id).map(undeletesOf))
      const removed = volume.own
        ? [...listing.removed.filter(({ id }) => id !== volume.id), { ...volume, ...(undeletes > 0 && { undeletes }) }]
        : listing.removed
      // The list of spaces may go on naming a volume that was in a space, so that removal is never forgotten.
      const kept = removed.filter(({ inSpace }, index) => inSpace || index >= removed.length - REMEMBERED_REMOVALS)
      return { volumes, removed: kept, removals: Math.max(listing.removals, removals) + 1 }
    })
  }

  private change(
    { key }: Name,
    { w, signal, frees }: ListWriteOptions & { frees?: boolean },
    edit: (old: NameListing) => NameListing,
    decode = listingsIn,
  ): Promise<void> {
    return this.withStore(signal, async (store) => {
      const address = store.author.address(AREAS.user, PREFIX + key)
      // A version that this read misses stays beside the new one, and readers merge the two.
      const found = await store.read(address.id, {
        what: 'your list of volumes',
        prove: 'nothing',
        signal,
      })
      const versions = found?.versions ?? []
      const listings = decode(store, address.id, versions)
      const value = fromString(JSON.stringify(edit(merged(listings))))
      await store.write(
        address,
        { value, context: contextOf(versions), ttlMs: Infinity, as: newWriter(store) },
        { w, signal, frees },
      )
    })
  }
}

export function includes(volumes: ListedVolume[], { id }: Pick<ListedVolume, 'id'>): boolean {
  return volumes.some((other) => other.id === id)
}

function listingsIn({ author }: RecordStore, id: string, versions: OpenedVersion[]): NameListing[] {
  return versions
    .filter(({ value }) => value !== undefined)
    .map((version) => JSON.parse(textOf(author.valueOf(id, version))) as NameListing)
}

/** Leaves out the versions that are no listings, as altered code can write. */
function soundListings(store: RecordStore, id: string, versions: OpenedVersion[]): NameListing[] {
  return versions.flatMap((version) => {
    try {
      return listingsIn(store, id, [version]).filter(isSoundListing)
    } catch {
      return []
    }
  })
}

function isSoundListing(listing: NameListing): boolean {
  const areSound = (volumes: ListedVolume[] | undefined): boolean =>
    Array.isArray(volumes) &&
    volumes.every((each) => [each?.id, each?.name, each?.token].every((text) => typeof text === 'string'))
  return areSound(listing?.volumes) && areSound(listing.removed) && listing.removals >= 0
}

function undeletesOf({ undeletes = 0 }: ListedVolume): number {
  return undeletes
}

/** Every volume of concurrent listings stays, unless one of them has removed it. */
function merged(listings: NameListing[]): NameListing {
  const volumes = distinct(listings.flatMap((listing) => listing.volumes))
  const removed = distinct(listings.flatMap((listing) => listing.removed)).filter(
    (gone) => !volumes.some((volume) => volume.id === gone.id && undeletesOf(volume) > undeletesOf(gone)),
  )
  return {
    volumes: volumes.filter((volume) => !includes(removed, volume)),
    removed,
    removals: Math.max(0, ...listings.map(({ removals }) => removals)),
  }
}

function distinct(volumes: ListedVolume[]): ListedVolume[] {
  const byId = new Map<string, ListedVolume>()
  for (const volume of volumes) {
    const other = byId.get(volume.id) ?? volume
    const { token, writable } = volume.writable && !other.writable ? volume : other
    byId.set(volume.id, {
      ...volume,
      ...other,
      ...(undeletesOf(volume) > undeletesOf(other) && volume),
      token,
      writable,
    })
  }
  return [...byId.values()]
}
