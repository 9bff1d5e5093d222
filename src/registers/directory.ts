// Gives each register its first group. Two sides of a partition could each think of a first group for one table, and
// both would then accept transactions. So a first group counts only once it is listed in a directory, which is itself a
// register. Directories form a tree, whose root is started by all members together.

import { UnavailableError } from '../errors.ts'
import type { Id } from '../ring/id.ts'
import type { Clock } from '../time/clock.ts'
import type { Finder } from './finder.ts'
import { directoryId, EVERY_MEMBER, firstGroup, ROOT_DIRECTORY, type Group, type Seat } from './group.ts'
import { TABLES_IN_DIRECTORY } from './limits.ts'
import { Listing, type Listed } from './pb/registers.ts'
import { RECOVERY_ADVICE } from './poll.ts'
import type { Decide, Proposer } from './proposer.ts'

export class Directory {
  constructor(
    private readonly clock: Clock,
    private readonly proposer: Pick<Proposer, 'change'>,
    private readonly finder: Pick<Finder, 'seatsFor'>,
  ) {}

  /** The first group of a table's register. It is listed now, unless it has been before. */
  async firstGroupOf(id: Id): Promise<Group> {
    const group = await this.list(id, await this.newGroup(id, false))
    if (group.seats.length > 0) return group
    throw new UnavailableError(`The hosts that agree on this table's transactions do not answer. ${RECOVERY_ADVICE}`)
  }

  /** Makes sure that a table whose register exists is never given another first group. */
  async noteExisting(id: Id): Promise<void> {
    await this.list(id, { ...EVERY_MEMBER, isDirectory: false })
  }

  /** Starts the root directory, unless some member knows that it has been. A founder does that alone. */
  async start(): Promise<void> {
    await this.changeRoot(() => undefined)
  }

  /** Goes down the tree by the digits of the id, to the directory that has it or has room for it. */
  private async list(id: Id, offered: Group): Promise<Group> {
    let change = (decide: Decide): Promise<Uint8Array> => this.changeRoot(decide)
    for (let digits = 1; ; digits++) {
      const { tables, directories } = Listing.decode(await change(adding('tables', { id, group: offered })))
      const listed = groupIn(tables, id)
      if (listed !== undefined) return listed

      const inner = directoryId(id.slice(0, digits))
      let group = groupIn(directories, inner)
      if (group === undefined) {
        const addition = adding('directories', { id: inner, group: await this.newGroup(inner, true) })
        group = groupIn(Listing.decode(await change(addition)).directories, inner)!
      }
      change = (decide) => this.proposer.change(inner, decide, async () => group)
    }
  }

  private async changeRoot(decide: Decide): Promise<Uint8Array> {
    let next: Seat[] | undefined
    for (;;) {
      let isStarted = false
      const value = await this.proposer.change(
        ROOT_DIRECTORY,
        (present, group) => {
          isStarted = group.seats.length > 0
          return isStarted ? decide(present, group) : next && { next }
        },
        async () => EVERY_MEMBER,
      )
      if (isStarted) return value
      next = await this.finder.seatsFor(ROOT_DIRECTORY, EVERY_MEMBER)
    }
  }

  private async newGroup(id: Id, isDirectory: boolean): Promise<Group> {
    return firstGroup(this.clock, await this.finder.seatsFor(id, { seats: [], isDirectory }), isDirectory)
  }
}

/** Nothing ever leaves a listing. So once one is full, a table that it lacks can only be further down. */
function adding(part: keyof Listing, entry: Listed): Decide {
  return (value) => {
    const listing = Listing.decode(value)
    if (groupIn(listing[part], entry.id) !== undefined || listing[part].length >= TABLES_IN_DIRECTORY) return undefined
    return { value: Listing.encode({ ...listing, [part]: [...listing[part], entry] }) }
  }
}

function groupIn(entries: Listed[], id: Id): Group | undefined {
  return entries.find((entry) => entry.id === id)?.group
}
