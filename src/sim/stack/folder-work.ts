import { libraryVolume, pull, push, type Report, type SyncParts } from '../../sync/index.ts'
import type { Volume } from '../../volumes/api.ts'
import type { Machine } from '../machine.ts'
import { DATA_DIR, Folder, ROOT, type Edit } from './folder.ts'
import { Model, type Answer } from './model.ts'
import { lossesHeardOn } from './operator.ts'
import { KEEP_MS } from './periods.ts'
import type { User } from './user.ts'
import {
  someOpenMode,
  contentOf,
  LARGE_BYTES,
  OPEN_MODES,
  someKey,
  valuesIn,
  type OpenMode,
  type WorkloadContext,
  type Workload,
} from './workload.ts'

const NAME = 'folder'
const KEYS = 16
const SMALL_BYTES = 2500
/** Enough rounds of push and pull for every change, and then every conflict copy, to reach every folder. */
const LAST_ROUNDS = 3

/**
 * Users edit their own copies of one folder, and push and pull it. Each key of the model is a file's name, and its
 * values are that file and its conflict copies. An edit counts as acknowledged once a push has taken it.
 */
export class FolderWork implements Workload {
  readonly model: Model
  private readonly folders = new Map<Machine, Folder>()
  private readonly keys = Array.from({ length: KEYS }, (_, index) => `k${index}`)
  /** Each value that a user has saved, and the one that it was saved over. */
  private readonly parents = new Map<string, string | undefined>()
  /** The values that a user has overwritten or deleted. */
  private readonly givenUp = new Set<string>()
  private readonly edits: Edit[] = []
  private token = ''

  constructor(private readonly context: WorkloadContext) {
    const { world, facts } = context
    this.model = new Model(world, facts, NAME, { lastLossAt: () => facts.lastLossAt(), makesConflictCopies: true })
  }

  async prepare(user: User): Promise<void> {
    const { world } = this.context
    this.token = (await user.volumes.create(NAME, { public: this.context.public, keepMs: KEEP_MS })).share({
      write: true,
    })
    const clients = world.machines.filter(({ client }) => client)
    for (const machine of [...clients, world.members()[0]!]) this.folders.set(machine, new Folder(machine))
    const folder = this.folders.get(user.machine)!
    for (const key of this.keys.slice(0, 12)) this.edit(user, folder, key)
    await this.push(user, folder, 'strict', false)
  }

  /** Only some machines have a folder. */
  machines(): Machine[] {
    return [...this.folders.keys()]
  }

  async use(user: User): Promise<void> {
    const { world } = this.context
    const { timeline } = world
    const folder = this.folders.get(user.machine)!
    folder.resume()
    this.inspect(folder)
    const action = timeline.random()
    // A user goes on editing while a push or pull runs.
    if (action < 0.45 || folder.busy) this.edit(user, folder, someKey(world, KEYS))
    if (action < 0.2 || folder.busy) return
    folder.busy = true
    const [mode, deleting] = [someOpenMode(world), timeline.random() < 0.8]
    const running = action < 0.6 ? this.push(user, folder, mode, deleting) : this.pull(user, folder, mode, deleting)
    await running.finally(() => (folder.busy = false))
  }

  /**
   * Has everyone push and pull, and then tests these promises, besides those of the model:
   * - Each value that was in a folder is in the volume, unless a user overwrote or deleted it.
   * - No path holds a value that a pushed edit replaced there, unless a fault destroyed data after that edit.
   * - Every folder equals the volume, unless a fault destroyed data at any time.
   */
  async check(user: User): Promise<string[]> {
    const { world } = this.context
    const folders = [...this.folders.values()].filter(({ machine }) => machine.process !== undefined)
    for (const folder of folders) {
      folder.resume()
      this.inspect(folder)
    }
    const kept = new Set(folders.flatMap((folder) => [...folder.values().values()]))
    const users = folders.map(({ machine }) => this.context.userPool.longRunningUser(machine))
    for (let round = 0; round < LAST_ROUNDS; round++) {
      for (const [index, folder] of folders.entries()) {
        await this.push(users[index]!, folder, 'strict', true)
        await this.pull(users[index]!, folder, 'strict', true)
      }
    }
    const stored = await valuesIn(await this.open(user, 'strict'))
    const values = new Set(stored.values())
    this.model.checkAnswer({ user, askedAt: world.timeline.now(), claim: 'final', values: this.byKey(stored) })
    // A loss is no excuse here. If the ring has lost a file that some folder still has, a push must store it again.
    for (const value of kept)
      if (!this.givenUp.has(value) && !values.has(value)) world.violate(`${value} was in a folder, and is lost`)
    for (const { write, path, old } of this.edits) {
      if (
        old !== undefined &&
        write.told !== 'nothing' &&
        stored.get(path) === old &&
        write.begunAt > this.context.facts.lastLossAt()
      )
        world.violate(`a replaced value has come back: ${old} is at ${path}, after ${write.user.name} replaced it`)
    }
    for (const folder of this.context.facts.destroyedAt.size === 0 ? folders : []) {
      const here = folder.values()
      const path = [...here.keys(), ...stored.keys()].find((each) => here.get(each) !== stored.get(each))
      if (path !== undefined)
        world.violate(
          `${folder.machine.host} ends with ${here.get(path)} at ${path}, and the volume with ${stored.get(path)}`,
        )
    }
    return [...values]
  }

  async clear(user: User): Promise<void> {
    await user.handle('folder removal', () => user.volumes.remove(NAME))
  }

  private open(user: User, mode: OpenMode): Promise<Volume> {
    const nameOrToken = user.byToken ? this.token : NAME
    return user.handle(`${NAME} ${mode}`, () => user.volumes.open(nameOrToken, OPEN_MODES[mode].options))
  }

  private async partsFor(user: User, { fs }: Folder, mode: OpenMode): Promise<SyncParts> {
    const { signal } = new AbortController()
    const volume = libraryVolume(await this.open(user, mode), { signal, skipUnavailable: mode === 'lenient' })
    const losses = lossesHeardOn(this.context.world, user.machine)
    return { fs, volume, signal, losses, clock: user.process.clock, dataDir: DATA_DIR }
  }

  private edit(user: User, folder: Folder, key: string): void {
    const { timeline } = this.context.world
    const usual = `${Number(key.slice(1)) % 2 === 0 ? 'notes/' : ''}${key}.txt`
    const [path = usual, old] = timeline.pick([...folder.values()].filter(([each]) => keyOf(each) === key)) ?? []
    const deleting = old !== undefined && timeline.random() < 0.3
    const write = this.model.begin(user, { key, saw: old === undefined ? [] : [old], deleting })
    const { value } = write
    const bytes = timeline.random() < 0.4 ? LARGE_BYTES : SMALL_BYTES
    if (folder.fs.stat(`${ROOT}/notes`) === undefined) folder.fs.makeFolder(`${ROOT}/notes`, 0o755)
    folder.fs.save(`${ROOT}/${path}`, value === undefined ? undefined : contentOf(value, bytes))
    for (const edits of [folder.unpushed, this.edits]) edits.push({ write, path, old })
    this.context.world.note(`  ${user.name} ${value === undefined ? 'deletes' : `saves ${value} at`} ${path}`)
    if (old !== undefined) this.givenUp.add(old)
    if (value === undefined) return
    this.parents.set(value, old)
    folder.show(path, value)
  }

  private async push(user: User, folder: Folder, mode: OpenMode, deleting: boolean): Promise<void> {
    // A push without deletions skips a path whose file is gone, so none of the edits at that path count as pushed.
    const here = folder.values()
    const edits = folder.unpushed.filter(({ path }) => deleting || here.has(path))
    const parts = await this.partsFor(user, folder, mode)
    const report = await push(parts, ROOT, { delete: deleting, confirm: async () => undefined })
    this.note(user, `pushed${deleting ? ' with deletions' : ''}`, report)
    // A file that was edited while the push ran may or may not have gone with it.
    const edited = new Set(folder.unpushed.filter((edit) => !edits.includes(edit)).map(({ path }) => path))
    const taken = edits.filter(({ path, write }) => !edited.has(path) && reportsNoTrouble(report, write.key))
    folder.unpushed = folder.unpushed.filter((edit) => !taken.includes(edit))
    // A push with no receipt found nothing to send: an earlier push that seemed to fail had stored the edits. How many
    // copies that push made is unknown, so the edits count as degraded.
    const degraded = report.stale || (report.receipt?.degraded ?? true)
    if (taken.length > 0)
      await this.model.recordOutcome(
        taken.map(({ write }) => write),
        Promise.resolve({ degraded }),
      )
  }

  private async pull(user: User, folder: Folder, mode: OpenMode, deleting: boolean): Promise<void> {
    const askedAt = this.context.world.timeline.now()
    const report = await pull(await this.partsFor(user, folder, mode), ROOT, { delete: deleting })
    this.note(user, `pulled${deleting ? ' with deletions' : ''}`, report)
    this.inspect(folder)
    const here = folder.values()
    for (const [path, value] of here) folder.show(path, value)
    // A pull leaves local changes alone, so a key is checked only if it has no unpushed edit and no reported failure.
    const settled = (key: string): boolean =>
      reportsNoTrouble(report, key) && folder.unpushed.every(({ write }) => write.key !== key)
    const values = new Map([...this.byKey(here)].filter(([key]) => settled(key)))
    // A pull without deletions keeps files that the volume no longer has, so the folder need not be current.
    this.model.checkAnswer({ user, askedAt, values, claim: report.stale || !deleting ? 'stale' : 'current' })
  }

  private note(user: User, did: string, { files, deleted, stale, receipt, conflicts, failed, damage }: Report): void {
    const told = { files, deleted, stale, receipt, conflicts, failed, damage }
    this.context.world.note(`  ${user.name} has ${did}: ${JSON.stringify(told)}`)
  }

  /**
   * Tests three promises about a local folder: no file is damaged, no path goes back to a value that a later one there
   * replaced, and no saved change vanishes before it is pushed.
   */
  private inspect(folder: Folder): void {
    const { world } = this.context
    const { host } = folder.machine
    folder.noteRestored()
    const here = folder.values()
    for (const [path, value] of here) {
      if (!this.parents.has(value)) world.violate(`a file is damaged: ${host} has ${value} at ${path}`)
      const newer = folder.shown.get(path)?.find((shown) => this.descendsFrom(shown, value))
      if (newer !== undefined)
        world.violate(`a folder has gone back: ${host} had ${newer} at ${path}, and has ${value}`)
    }
    const values = new Set(here.values())
    for (const { value } of folder.unpushed.map(({ write }) => write)) {
      if (value !== undefined && !values.has(value) && !this.givenUp.has(value))
        world.violate(`${value} was saved on ${host}, and has vanished before it was pushed`)
    }
  }

  private descendsFrom(value: string, ancestor: string): boolean {
    const parent = this.parents.get(value)
    return parent !== undefined && (parent === ancestor || this.descendsFrom(parent, ancestor))
  }

  private byKey(files: Map<string, string>): Answer['values'] {
    const values = new Map(this.keys.map((key): [string, string[]] => [key, []]))
    for (const [path, value] of files) values.get(keyOf(path))!.push(value)
    return values
  }
}

function keyOf(path: string): string {
  return /k\d+/.exec(path)?.[0] ?? ''
}

/** Whether the report names no trouble with the files of this key. */
function reportsNoTrouble({ failed, damage }: Report, key: string): boolean {
  return damage === undefined && failed.every(({ path }) => keyOf(path) !== key && keyOf(path) !== '')
}
