// Tests that registers' groups follow the ring by themselves, and plays the admin who recovers those that cannot.

import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { compareGroups, majorityOf, type Group } from '../../registers/group.ts'
import type { RegisterHost } from '../../registers/register-host.ts'
import type { Id } from '../../ring/id.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'

const REGROUPING_MS = 15 * MINUTE_MS

export class GroupWatch {
  readonly counts = { groupChanges: 0, recoveries: 0 }

  constructor(private readonly world: World) {}

  /** Call it once every machine that still exists is running, and the ring has settled. */
  async checkHealed(): Promise<void> {
    const { world } = this
    const { timeline } = world
    let problem: string | undefined
    const isInOrder = async (): Promise<boolean> => {
      const { groups, stores } = await timeline.finish(this.survey(), REGROUPING_MS)
      const seated = ({ seats }: Group): number => seats.filter(({ host, store }) => stores.get(host) === store).length
      this.counts.groupChanges = groups.reduce((sum, { number }) => sum + Math.max(0, number - 1), 0)
      const stranded = groups.find((group) => seated(group) < majorityOf(group.seats))
      if (stranded !== undefined) await this.recoverIfExcused()
      // With two hosts left, a group may still wait for a third.
      const leastSeated = ({ seats }: Group): number =>
        stores.size < 3 ? majorityOf(seats) : Math.max(3, seats.length)
      const misplaced = groups.find((group) => seated(group) < leastSeated(group))
      problem = misplaced && `a group has the seats [${misplaced.seats.map(({ host }) => host).join(', ')}]`
      return problem === undefined
    }
    if (!(await timeline.until(isInOrder, REGROUPING_MS, 5 * SECOND_MS)))
      return world.violate(`in a healed ring, ${problem}`)
    // A register whose hosts have all gone is in no survey of copies.
    await this.recoverIfExcused()
  }

  /** Only a host that has lost its disk can cost a group its majority. A host that leaves hands its seats on. */
  private async recoverIfExcused(): Promise<void> {
    const { world } = this
    const { timeline } = world
    if (!world.machines.some(({ hasLostDisk }) => hasLostDisk)) return
    const admin = timeline.pick(world.members())!
    const { tables, newTables } = await timeline.finish(registersOf(admin).recover(false), 5 * MINUTE_MS)
    if (tables === 0 && !newTables) return
    world.note(`${admin.host} has recovered ${tables} tables${newTables ? ' and a directory' : ''}`)
    this.counts.recoveries++
  }

  /** The newest group of each register, and the name of each running host's store. */
  private async survey(): Promise<{ groups: Group[]; stores: Map<string, string> }> {
    const [newest, stores] = [new Map<Id, Group>(), new Map<string, string>()]
    for (const machine of this.world.members()) {
      const { copies, store } = await registersOf(machine).voter.page('')
      stores.set(machine.host, store)
      for (const { id, group } of copies)
        if (!newest.has(id) || compareGroups(group!, newest.get(id)!) > 0) newest.set(id, group!)
    }
    return { groups: [...newest.values()], stores }
  }
}

function registersOf({ process }: Machine): RegisterHost {
  return process!.storage!.registers!
}
