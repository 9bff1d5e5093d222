import { LocalSpaces } from '../../local/local-spaces.ts'
import { EngineReplicaStore } from '../../storage/engine-replica-store.ts'
import { MemoryEngine } from '../../storage/memory-engine.ts'
import { Disk, type Drive } from '../disk.ts'
import type { Machine, Process } from '../machine.ts'
import type { UserPool } from '../stack/user-pool.ts'
import type { User } from '../stack/user.ts'

const TABS = 2
/** The ledger counts the ring's copies, and a replica is none. */
const UNWATCHED = { onPut: () => undefined, onDelete: () => undefined }

/** One program on a device. Like a tab, it shares the store with the others, and nothing that is in memory. */
export interface Tab {
  /** The same after a restart. */
  name: string
  user: User
  spaces: LocalSpaces
  busy: boolean
}

/** A client with replicas on its disk. */
export class Device {
  readonly drive: Drive = { engine: new MemoryEngine(), full: false }
  private running: { process: Process; tabs: Tab[] } | undefined

  constructor(
    readonly machine: Machine,
    private readonly userPool: UserPool,
  ) {}

  /** There are none while it is off. */
  tabs(): Tab[] {
    const { machine } = this
    const { process } = machine
    if (process === undefined || !machine.awake) return []
    if (this.running?.process !== process) {
      const store = new EngineReplicaStore(new Disk(this.drive, process.clock, UNWATCHED))
      const tabs = Array.from({ length: TABS }, (_, index) => {
        const user = this.userPool.freshUser(machine)
        return {
          name: `${machine.host}.${index}`,
          user,
          spaces: new LocalSpaces(user.spaces, user.dhash, store),
          busy: false,
        }
      })
      this.running = { process, tabs }
    }
    return this.running.tabs
  }
}
