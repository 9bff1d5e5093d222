import { InvalidInputError, NotFoundError, TooLargeError } from '../../errors.ts'
import { quote } from '../../files/path.ts'
import { readIfPresent, writePrivateJson } from '../../private-files.ts'
import { KeyedQueue } from '../../time/keyed-queue.ts'
import { makeFolders, randomHex, statIfReachable } from '../entries.ts'
import { checkPatterns } from '../ignores.ts'
import type { LiveParts, SyncSettings, SyncStatus } from './api.ts'
import { MAX_SYNCED_FOLDERS } from './limits.ts'
import { SyncedFolder } from './synced-folder.ts'

/** What `confirm` or `restore` has done. */
export interface Decided {
  files: number
  /** It has taken another folder or volume in place of the old one. */
  adopted: boolean
}

/** The folders that a node keeps in step. Their list is in its data folder, so they go on after a restart. */
export class SyncedFolders {
  private readonly folders = new Map<string, SyncedFolder>()
  private readonly queue = new KeyedQueue()
  private readonly path: string
  private stopped = false

  constructor(private readonly parts: LiveParts) {
    this.path = `${parts.dataDir}/sync.json`
  }

  start(): Promise<void> {
    return this.inTurn(async () => {
      for (const settings of parseList(await readIfPresent(this.path), this.path)) this.run(settings)
    })
  }

  stop(): Promise<void> {
    this.stopped = true
    return this.inTurn(async () => {
      await Promise.all([...this.folders.values()].map((folder) => folder.stop()))
    })
  }

  list(): SyncStatus[] {
    return [...this.folders.keys()].sort().map((root) => this.at(root).status())
  }

  /** `root` is a real path. */
  at(root: string): SyncedFolder {
    const folder = this.folders.get(root)
    if (folder !== undefined) return folder
    const around = [...this.folders.keys()].find((other) => isWithin(root, other))
    const advice = around === undefined ? '"sync ls" lists those that are.' : `It is in ${quote(around)}, which is.`
    throw new NotFoundError(`${quote(root)} is not a folder that this node keeps in step. ${advice}`)
  }

  /** Adding a folder again changes what it excludes. */
  add(root: string, name: string, exclude: string[], signal: AbortSignal): Promise<SyncStatus> {
    return this.inTurn(async () => {
      const { fs } = this.parts
      checkPatterns(exclude)
      const overlapping = [...this.folders.keys()].find((other) => isWithin(root, other) || isWithin(other, root))
      if (overlapping !== undefined)
        throw new InvalidInputError(`${quote(overlapping)} is kept in step already, and one may not be in another.`)
      if (this.folders.size >= MAX_SYNCED_FOLDERS)
        throw new TooLargeError(`A node keeps up to ${MAX_SYNCED_FOLDERS} folders in step.`)
      const volume = await this.parts.open(name, { allowStale: true }, signal)
      const before = this.folders.get(root)?.settings
      if (before !== undefined && before.volumeId !== volume.id)
        throw new InvalidInputError(`${quote(root)} is kept in step with ${quote(before.label)}. Run "sync rm" first.`)
      await makeFolders(fs, root, 0o777)
      const label = volume.name ?? volume.id.slice(0, 12)
      await this.replace(root, {
        id: before?.folderIdentity === fs.identityOf(root) ? before.id : this.newId(),
        root,
        volume: name,
        label,
        exclude,
        folderIdentity: fs.identityOf(root),
        volumeId: volume.id,
      })
      return this.at(root).status()
    })
  }

  remove(root: string): Promise<SyncStatus> {
    return this.inTurn(async () => {
      const status = this.at(root).status()
      await this.replace(root, undefined)
      return status
    })
  }

  /** Says yes to whatever the folder waits for. */
  confirm(root: string, signal: AbortSignal): Promise<Decided> {
    return this.inTurn(async () => {
      const { fs } = this.parts
      const folder = this.at(root)
      const { settings } = folder
      if (statIfReachable(fs, root)?.type !== 'folder')
        throw new NotFoundError(`There is no folder ${quote(root)}. Put it back, or make an empty one to be filled.`)
      const { id } = await this.parts.open(settings.volume, { allowStale: true }, signal)
      const now = { folderIdentity: fs.identityOf(root), volumeId: id }
      if (now.folderIdentity === settings.folderIdentity && id === settings.volumeId)
        return { files: folder.decide(false), adopted: false }
      await this.replace(root, { ...settings, ...now, id: this.newId() })
      return { files: 0, adopted: true }
    })
  }

  private async replace(root: string, settings: SyncSettings | undefined): Promise<void> {
    const others = [...this.folders.values()].flatMap((folder) =>
      folder.settings.root === root ? [] : folder.settings,
    )
    await writePrivateJson(this.path, { folders: settings === undefined ? others : [...others, settings] })
    await this.folders.get(root)?.stop()
    this.folders.delete(root)
    if (settings !== undefined) this.run(settings)
  }

  private newId(): string {
    return randomHex(this.parts.clock, 16)
  }

  private run(settings: SyncSettings): void {
    const folder = new SyncedFolder(this.parts, settings)
    this.folders.set(settings.root, folder)
    if (!this.stopped) folder.start()
  }

  private inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.queue.run('', work)
  }
}

function isWithin(inner: string, outer: string): boolean {
  return inner !== outer && inner.startsWith(outer.endsWith('/') ? outer : `${outer}/`)
}

function parseList(text: string | undefined, path: string): SyncSettings[] {
  const isWhole = ({ id, root, volume, label, folderIdentity, volumeId, exclude }: SyncSettings): boolean =>
    [id, root, volume, label, folderIdentity, volumeId, ...exclude].every((each) => typeof each === 'string')
  try {
    const { folders } = JSON.parse(text ?? '{ "folders": [] }') as { folders: SyncSettings[] }
    if (folders.every(isWhole)) return folders
  } catch {
    // It is refused below.
  }
  throw new InvalidInputError(`${path} is damaged, so no folder is kept in step. Run "sync add" for each again.`)
}
