import { formatToken, VOLUME_TOKEN, type Token } from '../access/space-token.ts'
import { UnavailableError } from '../errors.ts'
import type { ListOptions } from '../pins/api.ts'
import { toHex } from '../ring/hash.ts'
import { checkName, conflictName, type Name } from './space-names.ts'
import type { OwnSpaces } from './spaces.ts'
import { includes, type ListedVolume, type NameListing } from './volume-list.ts'

/** What a name stands for. */
export interface NameLookup extends Pick<NameListing, 'removals'> {
  name: Name
  /** Every volume that was given the name. All but the winner are shown under conflict names. */
  volumes: ListedVolume[]
  /** The volume whose shown name is the one that was asked for. */
  volume: ListedVolume | undefined
  /**
   * The list could not be proven current. A volume's table is ended before the volume leaves the list, so a listed
   * volume whose table has not ended still has its name. Nothing else can be concluded from a stale list.
   */
  stale: boolean
}

/** Finds a user's volumes by name: in the list of volumes, and for those of the first release in the list of spaces. */
export class VolumeNames {
  constructor(private readonly spaces: OwnSpaces) {}

  async lookUp(given: string, signal: AbortSignal | undefined): Promise<NameLookup> {
    const name = checkName(given, 'volume')
    const list = (await this.spaces.listsInUse())?.volumes
    if (list === undefined) return { name, volumes: [], volume: undefined, removals: 0, stale: false }

    const listing = await list.read(name, signal)
    // A volume that took the name while the list was proven current shows that no volume of the first release had it.
    const settled = listing.volumes.some(({ unproven, displaced }) => !unproven && !displaced)
    const old = settled ? { stale: false } : await this.spaces.volumeInSpace({ ...name, suffix: '' }, signal)
    const inSpace = old.volume === undefined || includes(listing.removed, old.volume) ? [] : [old.volume]
    const volumes = withShownNames([...inSpace, ...listing.volumes.filter((volume) => !includes(inSpace, volume))])
    const volume = volumes.find((each) => each.name.toLowerCase() === name.key + name.suffix)
    return { name, volumes, volume, removals: listing.removals, stale: listing.stale || old.stale }
  }

  /** Every name that may have a volume, each once. */
  async all(options: ListOptions): Promise<string[]> {
    const list = (await this.spaces.listsInUse())?.volumes
    const [listings = [], spaces] = await Promise.all([list?.all(options), this.spaces.list(options)])
    const names = [...listings.flatMap(({ volumes }) => volumes), ...spaces].map(({ name }) => checkName(name!))
    return [...new Map(names.map(({ key, shown }) => [key, shown])).values()]
  }
}

export function unprovenName({ name }: NameLookup): UnavailableError {
  return new UnavailableError(
    `Too few hosts answered to be sure which volume is named "${name.shown}" now, if any. Retry when more of them are up, or see "losses" if all are.`,
  )
}

export function listedVolume(
  token: Token,
  { name, stale }: NameLookup,
  own: boolean,
  form = VOLUME_TOKEN,
): ListedVolume {
  const kind = { own, writable: own || token.seed !== undefined, public: token.readKey === undefined }
  const listed = { id: toHex(token.publicKey), name: name.shown, token: formatToken(token, form), ...kind }
  return stale ? { ...listed, unproven: true } : listed
}

/**
 * Only one volume can have the name, and the others are shown beside it. Whatever is written to the name from now on
 * goes to the winner, so that is the user's own before anyone else's, and a private one before a public one.
 */
function withShownNames(volumes: ListedVolume[]): ListedVolume[] {
  const rank = (volume: ListedVolume): string =>
    [volume.displaced, !volume.own, volume.public, volume.unproven].map((worse) => (worse ? 1 : 0)).join('') + volume.id
  return volumes
    .toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1))
    .map((volume, index) =>
      index === 0 && !volume.displaced ? volume : { ...volume, name: conflictName(volume.name, volume.id) },
    )
}
