// Finds the volume that a user means to undelete, and puts it back on the list. ../volumes/undelete.ts does the rest.

import { InvalidInputError, NotFoundError } from '../errors.ts'
import { unlessBroken } from '../tables/old-roots.ts'
import type { Undeleted, Volumes } from '../volumes/api.ts'
import { entriesIn } from '../volumes/reserved.ts'
import { VolumePast, type Miss } from '../volumes/undelete.ts'
import { checkName, checkNewName, type Name } from './space-names.ts'
import type { OwnSpaces } from './spaces.ts'
import type { ListedVolume, VolumeList } from './volume-list.ts'
import { unprovenName, VolumeNames } from './volume-names.ts'

type Options = NonNullable<Parameters<Volumes['undelete']>[1]>

export async function undelete(spaces: OwnSpaces, given: string, options: Options): Promise<Undeleted> {
  const name = checkName(given, 'volume')
  const newName = options.as === undefined ? undefined : checkNewName(options.as, 'volume')
  const list = (await spaces.listsInUse())?.volumes
  if (list === undefined)
    throw new NotFoundError(
      `You have had no volume named "${name.shown}". If it was made on another device, recover its secret here.`,
    )
  const call = new Undeletion(spaces, list, name, { w: options.w, signal: options.signal })
  return spaces.changeLists(options, () => (newName === undefined ? call.inPlace() : call.as(newName)))
}

class Undeletion {
  constructor(
    private readonly spaces: OwnSpaces,
    private readonly list: VolumeList,
    private readonly name: Name,
    private readonly options: Omit<Options, 'as'>,
  ) {}

  async inPlace(): Promise<Undeleted> {
    const { name } = this
    const listed = await this.holderOf(name)
    if (listed === undefined) return this.bringBack(name)
    const past = listed.own ? await this.pastOf(listed) : undefined
    const brought = await past?.undelete(this.options)
    if (typeof brought === 'object') {
      // A removal that is under way on another device must not take it off the list after all.
      if (brought.volume !== undefined && name.suffix === '') await this.list.relist(name, listed, this.options)
      return { id: listed.id, name: listed.name, ...brought }
    }
    for (const volume of await this.removed())
      if (volume.id !== listed.id && (await this.pastOf(volume)).hasRoots)
        throw new InvalidInputError(
          `Another volume has been named "${name.shown}" since that one was removed. Give it a new name with the option "as".`,
        )
    if (brought !== undefined) throw missed(brought, listed.name)
    throw new InvalidInputError(`The volume "${listed.name}" is someone else's, and only its owner can undelete it.`)
  }

  async as(newName: Name): Promise<Undeleted> {
    if ((await this.holderOf(newName)) === undefined) return this.bringBack(newName)
    throw new InvalidInputError(`You have another volume named "${newName.shown}". Pick another name.`)
  }

  /** Brings back the latest removed volume of which anything is left. The list comes last, so a second try finds it. */
  private async bringBack(newName: Name): Promise<Undeleted> {
    let miss: Miss | undefined
    for (const volume of await this.removed()) {
      const past = await this.pastOf(volume)
      let brought = await past.undelete(this.options)
      const { standing } = past
      if (standing !== undefined) {
        // Only its place on the list was gone.
        const some = typeof brought === 'object' ? brought : { keepMs: standing.keepMs, snapshots: 0, lostSnapshots: 0 }
        brought = { ...some, volume: { entries: await entriesIn(standing.rows), atMs: standing.context[0]?.atMs ?? 0 } }
      }
      if (typeof brought === 'object') {
        const { displaced: _displaced, unproven: _unproven, ...kept } = volume
        const shown = newName === this.name ? checkName(volume.name).shown : newName.shown
        await this.list.relist(newName, { ...kept, name: shown }, this.options)
        return { id: volume.id, name: shown, ...brought }
      }
      miss ??= brought
    }
    if (miss !== undefined) throw missed(miss, this.name.shown)
    throw new NotFoundError(`You have removed no volume named "${this.name.shown}".`)
  }

  /** The volume that has a name now. A record of the list that cannot be read names none. */
  private async holderOf(name: Name): Promise<ListedVolume | undefined> {
    const { signal } = this.options
    const { now, readable } = await this.list.past(name, signal)
    if (!readable) return now.volumes[0]
    const lookup = await new VolumeNames(this.spaces).lookUp(name.shown + name.suffix, signal)
    if (lookup.stale) throw unprovenName(lookup)
    return lookup.volume
  }

  /** The user's volumes that had the name and have none now, the latest first. */
  private async removed(): Promise<ListedVolume[]> {
    const { signal } = this.options
    const [{ ever }, listed] = await Promise.all([this.list.past(this.name, signal), this.list.listedIds(signal)])
    const volumes: ListedVolume[] = []
    for (const volume of ever.filter(({ id }) => !listed.has(id))) {
      const keys = await unlessBroken(() => this.spaces.openVolume(volume.token).keys)
      if (keys?.id === volume.id && keys.own) volumes.push(volume)
    }
    return volumes
  }

  private async pastOf({ token }: ListedVolume): Promise<VolumePast> {
    const { signal, w } = this.options
    const parts = this.spaces.openVolume(token)
    const tables = await parts.tables()
    const both = { table: tables.store('volume', ''), uploads: tables.store('uploads', '') }
    return parts.withStore(signal, (store) => {
      store.dhash.checkQuorum('w', w)
      return VolumePast.read(store, both, signal)
    })
  }
}

function missed(miss: Miss, name: string): NotFoundError {
  const why = 'Hosts empty their trash after the trash period, when they are full, and on "gc".'
  const messages = {
    intact: `The volume "${name}" has not been removed, and the trash has none of its snapshots.`,
    'no root': `Nothing is left of the volume "${name}". ${why}`,
    'no blocks': `Nothing can be brought back to the volume "${name}", since its blocks have been freed. ${why}`,
  }
  return new NotFoundError(messages[miss])
}
