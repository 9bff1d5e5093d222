import { SECOND_MS } from '../../limits.ts'
import { SyncedFolder, type LiveParts, type SyncSettings } from '../../sync/index.ts'
import { COPY_MARK } from '../../volumes/path.ts'
import type { Machine } from '../machine.ts'
import { FileUser } from './file-user.ts'
import { DATA_DIR, Folder, ROOT } from './folder.ts'
import { Model } from './model.ts'
import { lossesHeardOn } from './operator.ts'
import { KEEP_MS } from './periods.ts'
import type { User } from './user.ts'
import { valuesIn, type Workload, type WorkloadContext } from './workload.ts'

const NAME = 'synced'
const AWAY = '/away'
/** Enough for every change, and then every conflict copy, to reach every folder. */
const LAST_ROUNDS = 4

/** One machine's folder, and the program that keeps it in step. */
interface Place {
  folder: Folder
  user?: User
  sync?: SyncedFolder
  identity: string
}

/**
 * Three machines keep one folder in step, while their users work in it at random. It tests that the folders converge,
 * that nothing which was saved is lost unless a user gave it up, and that what was given up does not come back.
 */
export class SyncedWork implements Workload {
  readonly model: Model
  private readonly places = new Map<Machine, Place>()
  private readonly files: FileUser
  private volume = { id: '', token: '' }
  private isCleared = false

  constructor(private readonly context: WorkloadContext) {
    const { world, facts } = context
    this.model = new Model(world, facts, NAME, { lastLossAt: () => facts.lastLossAt() })
    this.files = new FileUser(world)
  }

  async prepare(user: User): Promise<void> {
    const { world } = this.context
    const volume = await user.volumes.create(NAME, { public: this.context.public, keepMs: KEEP_MS })
    this.volume = { id: volume.id, token: volume.share({ write: true }) }
    for (const machine of [...world.machines.filter(({ client }) => client), world.members()[0]!]) {
      const folder = new Folder(machine)
      if (world.timeline.random() < 0.15) folder.fs.spareWatches = 2
      this.places.set(machine, { folder, identity: folder.fs.identityOf(ROOT) })
    }
    for (let count = 0; count < 12; count++) this.files.saveNew(this.places.get(user.machine)!.folder)
    this.keepRunning()
  }

  machines(): Machine[] {
    return [...this.places.keys()]
  }

  async use(user: User): Promise<void> {
    const { timeline } = this.context.world
    this.keepRunning()
    const { folder, sync } = this.places.get(user.machine)!
    const { fs } = folder
    const action = timeline.random()
    if (fs.stat(AWAY) !== undefined) return action < 0.5 ? this.remount(folder) : undefined
    this.files.inspect(folder)
    const status = sync!.status()
    this.model.counts[status.shortOfCopies ? 'degraded' : 'acknowledged']++
    if (status.heldDeletions.count > 0 && action < 0.5) this.decide(folder, sync!, action < 0.25)
    else if (action > 0.98) this.unmount(folder)
    else {
      if (action > 0.94) fs.overflow(timeline.between(0, 5) * SECOND_MS)
      // A few in quick succession meet a round that is under way.
      for (let count = timeline.between(1, 3); count > 0 && fs.stat(AWAY) === undefined; count--) {
        this.files.act(folder)
        await user.wait(timeline.random() * SECOND_MS)
      }
    }
  }

  async check(user: User): Promise<string[]> {
    const { world, facts } = this.context
    this.keepRunning()
    const places = [...this.places.values()].filter(({ folder }) => folder.machine.process !== undefined)
    for (let round = 0; round < LAST_ROUNDS; round++) {
      for (const { folder, sync } of places) {
        if (folder.fs.stat(AWAY) !== undefined) this.remount(folder)
        if ((await sync!.settled()).heldDeletions.count > 0) this.decide(folder, sync!, false)
      }
    }
    const folders = places.map(({ folder }) => folder)
    for (const folder of folders) this.files.inspect(folder)
    // A loss in the ring is no excuse, since no folder gives up a file for one.
    this.files.checkKept(folders)
    if (facts.destroyedAt.size > 0) return []

    const stored = await valuesIn(await user.volumes.open(NAME))
    for (const { folder, sync } of places) {
      const [here, { host }] = [folder.values(), folder.machine]
      const path = [...here.keys(), ...stored.keys()].find((each) => here.get(each) !== stored.get(each))
      if (path !== undefined)
        world.violate(`${host} ends with ${here.get(path)} at ${path}, and the volume with ${stored.get(path)}`)
      const { state, reason } = await sync!.settled()
      const expected = [...here.keys()].some((each) => COPY_MARK.test(each)) ? 'conflicts' : 'in step'
      if (state !== expected) world.violate(`${host} says "${state}", and not "${expected}". ${reason ?? ''}`)
    }
    this.files.checkGone(stored, folders)
    return [...stored.values()]
  }

  async clear(user: User): Promise<void> {
    this.isCleared = true
    for (const place of this.places.values()) if (place.user?.running === true) await place.sync!.stop()
    await user.handle('synced removal', () => user.volumes.remove(NAME))
  }

  /** Starts the sync on each machine that has started since the last call. */
  private keepRunning(): void {
    const { world, userPool } = this.context
    for (const [machine, place] of this.places) {
      if (this.isCleared || !machine.awake || place.user?.running === true) continue
      const { folder, identity } = place
      const user = (place.user = userPool.longRunningUser(machine))
      folder.resume()
      folder.fs.dropWatches()
      const parts: LiveParts = {
        fs: folder.fs,
        clock: user.process.clock,
        dataDir: DATA_DIR,
        open: (name, access, signal) => user.volumes.open(name, { ...access, signal }),
        losses: async () => lossesHeardOn(world, machine),
        wantedCopies: async () => Math.min(world.settings.replicas, world.members().length),
        say: (message) => world.note(`  ${machine.host}: ${message}`),
      }
      const { id: volumeId, token } = this.volume
      const volume = user.byToken ? token : NAME
      const settings: SyncSettings = {
        id: NAME,
        root: ROOT,
        volume,
        label: NAME,
        exclude: [],
        folderIdentity: identity,
        volumeId,
      }
      place.sync = new SyncedFolder(parts, settings)
      place.sync.start()
    }
  }

  private decide(folder: Folder, sync: SyncedFolder, restore: boolean): void {
    this.context.world.note(`  ${folder.machine.host} ${restore ? 'undoes' : 'confirms'} its deletions`)
    if (restore) this.files.mayHaveRestored(folder)
    sync.decide(restore)
  }

  /** Leaves an empty folder in its place, as unmounting a disk does. */
  private unmount({ fs, machine }: Folder): void {
    this.context.world.note(`  ${machine.host} unmounts the folder`)
    fs.move(ROOT, AWAY)
    fs.makeFolder(ROOT, 0o755)
    fs.flushAbove(ROOT)
  }

  private remount({ fs, machine }: Folder): void {
    const { world } = this.context
    world.note(`  ${machine.host} mounts the folder again`)
    if (fs.filesUnder(ROOT).size > 0) world.violate(`${machine.host} has filled an empty mount point`)
    fs.removeTree(ROOT)
    fs.move(AWAY, ROOT)
  }
}
