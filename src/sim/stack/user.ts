import { formatToken } from '../../access/space-token.ts'
import { BLOCK } from '../../blocks/kind.ts'
import { DHash } from '../../dhash/dhash.ts'
import { createParts } from '../../dhash/parts.ts'
import { UnavailableError } from '../../errors.ts'
import type { SpaceContents } from '../../spaces/api.ts'
import { rollback } from '../../spaces/rollback.ts'
import { checkName } from '../../spaces/space-names.ts'
import type { SpaceHost } from '../../spaces/space.ts'
import { OwnSpaces } from '../../spaces/spaces.ts'
import { SpaceTables } from '../../spaces/tables.ts'
import { UpkeepRoutine } from '../../spaces/upkeep-routine.ts'
import * as upkeep from '../../spaces/upkeep.ts'
import { hasVolume, OwnVolumes } from '../../spaces/volumes.ts'
import type { TableStore } from '../../tables/store.ts'
import { RING_ID } from '../access.ts'
import type { Machine, Process } from '../machine.ts'
import type { World } from '../world.ts'

/**
 * Keeps every table open. A real node lets JavaScript's garbage collector close a table that nobody uses. No seed
 * decides when that happens, so a run could not be replayed.
 */
class KeptOpenTables extends SpaceTables {
  private readonly held = new Set<TableStore>()

  override store(...names: Parameters<SpaceTables['store']>): TableStore {
    const store = super.store(...names)
    this.held.add(store)
    return store
  }
}

export interface SharedSpace {
  id: string
  writeToken: string
  /** What the owner's list has. It is of use only to the owner's devices. */
  ownersToken: string
}

/**
 * One run of a program that uses the ring, on a machine's process. It starts with nothing in memory, and has the spaces
 * and volumes that a real node has. It signs as its machine's device.
 */
export class User {
  readonly process: Process
  readonly dhash: DHash
  readonly spaces: OwnSpaces
  readonly volumes: OwnVolumes
  /** When the program ended, or its machine was seen to have stopped. */
  endedAt = Infinity
  private readonly stopping = new AbortController()
  private readonly handles = new Map<string, Promise<unknown>>()

  constructor(
    private readonly world: World,
    readonly machine: Machine,
    readonly name: string,
    /** It opens things by their write tokens, and not as their owner. */
    readonly byToken: boolean,
  ) {
    const process = (this.process = machine.process!)
    const dhash = new DHash(
      createParts({
        clock: process.time.clock,
        onError: world.onError,
        ring: process.chord,
        peers: process.chord.peers,
        replicas: world.settings.replicas,
        kinds: [BLOCK, process.recordKind],
        stopping: this.stopping.signal,
      }),
    )
    this.dhash = dhash
    const host: SpaceHost = {
      peerId: machine.host,
      serve: async (_signal, call) => {
        await dhash.clock.synced()
        const following = process.access.followRoster()
        if (following !== undefined) await following
        return call(dhash)
      },
      meta: () => process.disk,
      cache: () => undefined,
      ringId: () => RING_ID,
      isGuest: () => false,
      randomBytes: (length) => Uint8Array.from({ length }, () => world.timeline.between(0, 255)),
      loadTables: async () => ({ SpaceTables: KeptOpenTables, hasVolume, rollback }),
      loadWrapping: async () => world.wrapping,
      user: () => process.user!,
      exchange: () => process.access.exchange,
      wallMs: () => dhash.clock.wallMs(),
      remembers: () => world.settings.access === 'roster',
      describeDevice: () => ({ peerId: machine.host, invite: process.endpoint.pass?.invite }),
      onNewUser: async () => undefined,
      wakeUpkeep: (atMs) => process.upkeep?.wake(atMs),
      onError: world.onError,
    }
    this.spaces = new OwnSpaces(host)
    this.volumes = new OwnVolumes(this.spaces)
  }

  /** Opens a space once, by its write token or as its owner. Neither needs the user's list of spaces. */
  space({ id, writeToken, ownersToken }: SharedSpace): Promise<SpaceContents> {
    return this.handle(id, async () =>
      this.byToken ? this.spaces.open(writeToken) : this.spaces.openVolume(ownersToken).contents,
    )
  }

  async createSpace(name: string, options: { public: boolean }): Promise<SharedSpace> {
    const space = await this.spaces.create(name, options)
    const { token } = await this.spaces.find(checkName(name), undefined)
    return { id: space.id, writeToken: space.share({ write: true }), ownersToken: formatToken(token) }
  }

  /** Has this program finish in the background what its user's devices have left undone, unless another here does. */
  keepUp(): void {
    if (this.process.upkeep !== undefined) return
    this.process.upkeep = new UpkeepRoutine(this.spaces, this.process.dhash, async () => upkeep)
    this.process.upkeep.start()
  }

  get running(): boolean {
    return this.endedAt === Infinity && this.machine.process === this.process
  }

  /**
   * Opens something once under this name, and keeps it as a program would. If opening fails, the next call tries again.
   */
  handle<T>(name: string, open: () => Promise<T>): Promise<T> {
    if (!this.handles.has(name)) {
      const opening = open()
      this.handles.set(name, opening)
      opening.catch(() => this.handles.delete(name))
    }
    return this.handles.get(name) as Promise<T>
  }

  /** Never ends if the machine stops first. */
  wait(durationMs: number): Promise<void> {
    return new Promise((resolve) => this.process.clock.after(durationMs, resolve))
  }

  end(): void {
    this.endedAt = Math.min(this.endedAt, this.world.timeline.now())
    // Aborting runs listeners. On a machine that has stopped no code may run again, so its users are not aborted.
    if (this.machine.process === this.process) this.stopping.abort(new UnavailableError('This node is not running.'))
  }
}
