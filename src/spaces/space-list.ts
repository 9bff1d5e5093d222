import { SpaceKeys } from '../access/space-keys.ts'
import { InvalidInputError } from '../errors.ts'
import type { ListOptions } from '../pins/api.ts'
import { asFarAsKnown } from '../pins/pins.ts'
import type { Records } from '../records/api.ts'
import { checkName, conflictName, type Name } from './space-names.ts'
import type { ListWriteOptions } from './volume-list.ts'

/** A row of a user's list of spaces. */
export interface SpaceListing {
  name: string
  token: string
  /**
   * Set if the space's keys have never been a volume's. Rows from the first release lack it, as that release kept
   * volumes in spaces.
   */
  volumeless?: true
  /** It was made while the list could not be proven current, so the name may have had a space already. */
  unproven?: true
}

export interface ListedSpace {
  keys: SpaceKeys
  listing: SpaceListing
  /** The name to show. If two spaces were given one name at once, the one that lost has a conflict suffix. */
  name: string
  /** The read of the list was not proven, so the space may have been taken off the list since. */
  stale: boolean
}

/** A user's spaces by name: one record for each name, in a private space. */
export class SpaceList {
  constructor(
    private readonly records: Records,
    private readonly ringId: Uint8Array,
  ) {}

  async find(name: Name, signal: AbortSignal | undefined): Promise<ListedSpace | undefined> {
    const found = await this.records.get<SpaceListing>(name.key, { codec: 'json', signal })
    const spaces = found === undefined ? [] : await this.spacesIn(found)
    return spaces.find((space) => space.name.toLowerCase() === name.key + name.suffix)
  }

  /** In order of name. */
  async all({ signal, onIncomplete }: ListOptions): Promise<ListedSpace[]> {
    const spaces: ListedSpace[] = []
    for await (const state of asFarAsKnown(this.records.list<SpaceListing>({ codec: 'json', signal }), onIncomplete))
      spaces.push(...(await this.spacesIn(state)))
    return spaces.sort((a, b) => a.name.localeCompare(b.name))
  }

  /** Lists a space under its name. It fails if another space has the name, unless that space is `replaced`. */
  async add(
    keys: SpaceKeys,
    listing: SpaceListing,
    options: ListWriteOptions & { replaced?: SpaceKeys },
  ): Promise<void> {
    const { w, signal, replaced } = options
    const name = checkName(listing.name)
    const taken = new InvalidInputError(
      `Another device has just given the name "${name.shown}" to another space. Pick another name.`,
    )
    const unlessTaken = async (others: SpaceListing[]): Promise<SpaceListing> => {
      for (const { token } of others) {
        const { id } = await SpaceKeys.fromToken(this.ringId, token)
        if (id !== keys.id && id !== replaced?.id) throw taken
      }
      return listing
    }
    await this.records.update<SpaceListing>(name.key, unlessTaken, { codec: 'json', w, signal })
    if (((await this.find(name, signal))?.keys.id ?? keys.id) !== keys.id) throw taken
  }

  /** Takes the space `id` off the list. It does nothing if the name's record lists any other space. */
  async remove({ key }: Name, id: string, { w, signal }: ListWriteOptions): Promise<void> {
    const found = await this.records.get<SpaceListing>(key, { codec: 'json', signal })
    if (found === undefined || (await this.spacesIn(found)).some(({ keys }) => keys.id !== id)) return
    await this.records.delete(key, { context: found.context, w, signal })
  }

  /**
   * If two devices gave one name to different spaces at once, a private one gets it, so that nothing is exposed by
   * surprise. The others are shown beside it.
   */
  private async spacesIn(state: { versions: { value: SpaceListing }[]; stale?: boolean }): Promise<ListedSpace[]> {
    const all = await Promise.all(
      state.versions.map(async ({ value }) => ({
        keys: await SpaceKeys.fromToken(this.ringId, value.token),
        listing: value,
      })),
    )
    const rank = ({ keys, listing }: (typeof all)[number]): number =>
      (keys.cipher === undefined ? 2 : 0) + (listing.unproven ? 1 : 0)
    return all
      .sort((a, b) => rank(a) - rank(b))
      .filter(({ keys }, index) => all.findIndex((other) => other.keys.id === keys.id) === index)
      .map(({ keys, listing }, index) => ({
        keys,
        listing,
        name: index === 0 ? listing.name : conflictName(listing.name, keys.id),
        stale: state.stale === true,
      }))
  }
}
