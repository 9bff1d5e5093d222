import { AccessLog, RING } from '../../access/log/access-log.ts'
import { toHex } from '../../ring/hash.ts'
import { RING_ID } from '../access.ts'
import type { Machine, Process } from '../machine.ts'
import type { Facts } from '../stack/facts.ts'
import type { World } from '../world.ts'

/** What the honest machines know between them of who is in the ring, and the check that each ends up knowing it. */
export class Truth {
  /** Has every statement that an honest machine has taken in. No machine reads it. */
  readonly log = new AccessLog({ ring: toHex(RING_ID), claim: undefined, open: false })

  /** The log of each honest machine's last process. */
  private readonly logs = new Map<Machine, AccessLog>()

  constructor(
    private readonly world: World,
    private readonly facts: Facts,
  ) {}

  /** Call it for each honest process, before it starts. */
  follow(machine: Machine, { access: { log } }: Process): void {
    this.logs.set(machine, log)
    log.onChange((added) => {
      this.log.add(added, { saved: true, seenAtMs: () => 0 })
      const expelsHonest = (other: Machine): boolean => other.loyalty === 'honest' && this.isExpelled(other, log)
      if (!this.facts.struckBack && this.world.machines.some(expelsHonest)) {
        this.facts.struckBack = true
        this.world.note("a thief's expulsion stands on an honest machine")
      }
      this.writeOffOutcasts()
    })
  }

  isExpelled({ host, identity }: Machine, log = this.log): boolean {
    return log.roster.standingOf(host) === 'expelled' || (identity && log.expulsionOf(identity.chain)) !== undefined
  }

  /**
   * Whether every honest host has heard all the news about a space. One that was off or cut off cannot tell a forgery from
   * any other version until it has. A client has to ask for itself.
   */
  isKnownToAllHosts(space: string): boolean {
    const news = this.log.select([space]).filter(({ kind }) => kind !== 'epoch')
    return [...this.logs].every(
      ([{ client, retired, loyalty }, log]) =>
        client || retired || loyalty === 'rogue' || news.every(({ id }) => log.get(id) !== undefined),
    )
  }

  /** What only a host that is off the roster has is lost to the ring, as if its disk had burnt. */
  writeOffOutcasts(): void {
    for (const { host, loyalty } of this.world.machines)
      if (loyalty !== 'honest' && this.log.roster.standingOf(host) !== 'member') this.world.ledger.destroy(host)
  }

  /**
   * Tests the promise that every honest node ends with the same roster, which has every honest host and no other.
   * Describes the first problem, if there is one.
   */
  rosterProblem(): string | undefined {
    const { machines } = this.world
    const honest = machines.filter(({ loyalty, retired }) => loyalty === 'honest' && !retired)
    const rosters = new Set<string>()
    for (const { host, process, client } of honest) {
      if (process?.serving !== true) return `${host} has not joined`
      const { log, doorkeeper, exchange } = process.access
      // A client asks only when it is used.
      if (client) exchange.follow([RING]).catch(this.world.onError)
      const isIn = (machine: Machine): boolean => doorkeeper.standingOf(machine.host) === 'member'
      const thief = machines.find((machine) => machine.loyalty === 'rogue' && isIn(machine))
      if (thief !== undefined) return `${host} has the thief's ${thief.host} on its roster`
      const wronged = honest.find((machine) => this.isExpelled(machine, log) || !(machine.client || isIn(machine)))
      if (wronged !== undefined) return `${host} has shut out the honest ${wronged.host}`
      rosters.add(machines.flatMap((machine) => (isIn(machine) ? machine.host : [])).join(', '))
    }
    return rosters.size > 1 ? `the rosters differ: [${[...rosters].join('] and [')}]` : undefined
  }
}
