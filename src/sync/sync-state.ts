import { codeOf } from '../errors.ts'
import type { FileSystem, Stamp, SyncParts } from './api.ts'
import { failureTo, makeFolders, randomHex, idOf } from './entries.ts'
import type { Focus } from './focus.ts'
import { LINES_PER_WRITE, MAX_EARLIER_VERSIONS, MAX_REMEMBERED_DELETIONS } from './limits.ts'

/** An entry as it was when the folder and the volume last agreed on it. */
export interface SyncedEntry extends Stamp {
  /** The volume's version. It is empty if the volume has this content only as a conflict copy, or a pull is not done with it. */
  version: string
  /** The volume's mode, which may differ. A folder that a pull is not done with has none. */
  volumeMode?: number | undefined
  /** The path of that conflict copy. */
  copy?: string | undefined
  /** What was mounted on this folder. */
  mount?: string | undefined
  /** Of the content, or of a link's target. */
  hash: string
  /** The later version that the volume was seen to have, and that has not been pulled. It is empty for a deletion. */
  next?: string | undefined
  /** Set if the volume has lost `version`. It is the earlier version that the volume went back to, or empty if none is known. */
  lost?: string | undefined
  /** The starts of the last few versions that this folder had before `version`, oldest first. */
  earlier?: string[] | undefined
  /** It was deleted here, and a push with deletions found that the volume had lost it. That deletion is still owed. */
  deleted?: true | undefined
}

/** What a folder knows of the volume as a whole. */
export interface StateMarks {
  /** The checkpoint of its last listing. */
  listed?: string | undefined
  /** The newest checkpoint that any of its entries has come from. */
  newest?: string | undefined
  /** The checkpoint that the volume was found to lack. If that comes back, nothing is lost after all. */
  missed?: string | undefined
  /** Stands for the losses that were known when a push last verified the volume. */
  verified?: string | undefined
  /** A large deletion waits for the user, and so do any that follow it. */
  holding?: true | undefined
  /** The `id` of the last sync that has made its first merge. */
  merged?: string | undefined
  /** What a failed push had sent, and the volume may have stored. */
  unanswered?: [key: string, hash: string][] | undefined
}

/** Marks a deletion after which someone else has written that key again. No push deletes it a second time. */
export const WRITTEN_AGAIN = '*'
/**
 * Comes before a version that this folder deleted while the volume lacked it. That deletion could not replace it, so it
 * will show again if the hosts that have it return.
 */
export const OUT_OF_REACH = '?'

/** An entry, a deletion, a key that is forgotten, or the marks. */
type Line =
  | [key: string, synced: SyncedEntry]
  | [key: string, synced: null, cameBackAs?: string, versions?: string[]]
  | StateMarks

/** Enough of a version to tell it from the few others of one file. */
export function shortened(version: string): string {
  return version.slice(0, 10)
}

/** The `earlier` of an entry that is about to be recorded with this version. */
export function earlierThan(version: string, before: SyncedEntry | undefined): string[] | undefined {
  if (before === undefined || before.version === '' || before.version === version) return before?.earlier
  return [...(before.earlier ?? []), shortened(before.version)].slice(-MAX_EARLIER_VERSIONS)
}

export function statesFolderIn(dataDir: string): string {
  return `${dataDir}/folders`
}

/**
 * What one folder has seen of one volume, as lines of JSON of which the last for a key stands. It is kept in the node's
 * data folder, so a folder that is pushed may be read-only, and one that is pulled holds nothing but the volume's files.
 * Nothing reaches the disk before `save`. If a kill loses lines, the next run compares those files and finds them equal.
 */
export class SyncState {
  readonly all = { entries: new Map<string, SyncedEntry>(), deletions: new Map<string, string>() }
  /** These two are `all`, or the part of it that is being compared. */
  entries = this.all.entries
  /**
   * Keys that have gone from both sides, oldest first. The value is empty, or the version that a rollback has brought
   * back, or one of the marks `WRITTEN_AGAIN` and `OUT_OF_REACH`.
   */
  deletions = this.all.deletions
  /** For those keys, the starts of the last few versions that this folder had. */
  readonly deletedVersions = new Map<string, string[]>()
  marks: StateMarks = {}
  private readonly path: string
  /** Format 1 also named a state after the time in the volume's root row. That row can be lost, and written again. */
  private readonly format1Path: string
  /**
   * A state's file is named after the folder's path, so a folder that is moved would lose it. This file is named after
   * the folder's inode, and says which state the folder used last.
   */
  private readonly pointerPath: string | undefined
  private unsaved: Line[] = []
  private lines = 0
  private focus: Focus | undefined
  /** The size of its file when this process last read or wrote it. */
  private sizeSeen: number | undefined
  private changedByOther = false

  constructor(
    private readonly parts: Pick<SyncParts, 'fs' | 'clock' | 'dataDir' | 'volume' | 'onNote'>,
    root: string,
    /** `keep` is for a node, which goes on using it. What a full disk has no room for is then saved later. */
    private use: 'read' | 'write' | 'keep',
  ) {
    const { fs, dataDir } = parts
    const { id, createdAtMs } = parts.volume.info
    const pathFor = (folder: string): string => `${statesFolderIn(dataDir)}/${idOf(`${id} ${folder}`)}`
    const exists = fs.stat(root) !== undefined
    // Another folder at the same path has seen nothing.
    const folder = `${exists ? fs.identityOf(root) : ''} ${root}`
    this.path = `${pathFor(folder)}.jsonl`
    this.format1Path = `${pathFor(`${createdAtMs} ${folder}`)}.jsonl`
    const lasting = exists ? fs.lastingIdentityOf?.(root) : undefined
    this.pointerPath = lasting === undefined ? undefined : `${pathFor(lasting)}.last`
  }

  async load(): Promise<void> {
    const { fs } = this.parts
    const lastUsed = this.lastUsed()
    const source = [this.path, lastUsed, this.format1Path].find(
      (path) => path !== undefined && fs.stat(path) !== undefined,
    )
    try {
      for (const text of source === undefined ? [] : linesIn(fs, source)) {
        const line = parsed(text)
        if (line !== undefined) this.apply(line)
      }
    } catch (error) {
      throw failureTo('read', source!, error)
    }
    await this.unlessFull(async () => {
      if (source !== undefined && source !== this.path) {
        fs.rename(source, this.path)
        await fs.flush([statesFolderIn(this.parts.dataDir)])
      }
      if (this.pointerPath !== undefined && lastUsed !== this.path)
        await this.append(this.pointerPath, [this.path.slice(this.path.lastIndexOf('/') + 1)])
    })
    this.noteSize()
  }

  /** Whether another process has written the state since this one loaded it, as a push or pull by hand does. */
  isOutdated(): boolean {
    return (this.changedByOther ||= this.parts.fs.stat(this.path)?.size !== this.sizeSeen)
  }

  narrowTo(focus: Focus | undefined): void {
    this.focus = focus?.whole === false ? focus : undefined
    this.entries = this.focus?.pick(this.all.entries) ?? this.all.entries
    this.deletions = this.focus?.pick(this.all.deletions) ?? this.all.deletions
  }

  covers(key: string): boolean {
    return this.focus?.has(key) ?? true
  }

  set(key: string, synced: SyncedEntry | undefined): void {
    this.add(synced === undefined ? [key, null] : [key, synced])
  }

  setDeleted(key: string, cameBackAs = ''): void {
    const versions = earlierThan('', this.entries.get(key)) ?? this.deletedVersions.get(key)
    this.add([key, null, cameBackAs, versions ?? []])
  }

  mark(changes: StateMarks): void {
    const marks = { ...this.marks, ...changes }
    if (JSON.stringify(marks) !== JSON.stringify(this.marks)) this.add(marks)
  }

  /** The caller has to flush the files that the new lines describe first. */
  async save(): Promise<void> {
    const lines = this.unsaved.splice(0)
    if (lines.length === 0) return
    await this.unlessFull(() =>
      this.append(this.path, lines).catch((error: unknown) => {
        this.unsaved = [...lines, ...this.unsaved]
        throw error
      }),
    )
  }

  /** Once most of the saved lines are out of date, the file is written anew. */
  async compact(): Promise<void> {
    const { fs, clock, dataDir } = this.parts
    const { entries, deletions: deleted } = this.all
    const isShort = this.lines <= 2 * (entries.size + deleted.size + 1) + (this.use === 'keep' ? LINES_PER_WRITE : 0)
    if (this.use === 'read' || isShort || this.isOutdated()) return
    const fresh = `${this.path}.${randomHex(clock, 8)}`
    const deletions = Array.from(deleted, ([key, cameBackAs]): Line => [
      key,
      null,
      cameBackAs,
      this.deletedVersions.get(key) ?? [],
    ])
    try {
      await this.append(fresh, [this.marks, ...entries, ...deletions])
      fs.rename(fresh, this.path)
      this.lines = 1 + entries.size + deletions.length
      this.noteSize()
    } catch (error) {
      // The long file serves as well.
      if (!isForWantOfRoom(error)) throw error
    } finally {
      if (fs.stat(fresh) !== undefined) fs.removeFile(fresh)
    }
    await fs.flush([statesFolderIn(dataDir)])
  }

  /** The path of the state that this very folder used last, wherever it was then. */
  private lastUsed(): string | undefined {
    const { fs, dataDir } = this.parts
    if (this.pointerPath === undefined || fs.stat(this.pointerPath) === undefined) return undefined
    const name = /^"(\w+\.jsonl)"$/.exec([...linesIn(fs, this.pointerPath)].at(-1)!)?.[1]
    return name && `${statesFolderIn(dataDir)}/${name}`
  }

  /** A full disk must not keep anyone from their files. Nothing is saved from then on, so the state is as after a kill. */
  private async unlessFull(write: () => Promise<void>): Promise<void> {
    if (this.use === 'read') return
    try {
      await write()
    } catch (error) {
      if (!isForWantOfRoom(error)) throw error
      if (this.use === 'keep') return
      this.use = 'read'
      this.unsaved = []
      this.parts.onNote?.(
        "warning: The node's disk is full, so what this folder has seen cannot be saved. Run this again when there is " +
          'room, before editing the folder, or those edits may become conflict copies.',
      )
    }
  }

  private add(line: Line): void {
    this.apply(line)
    if (this.use !== 'read') this.unsaved.push(line)
  }

  private apply(line: Line): void {
    this.lines++
    if (!Array.isArray(line)) return void (this.marks = line)
    const [key, synced, cameBackAs, versions = []] = line
    this.forgetDeletion(key)
    for (const { entries, deletions } of this.focus === undefined ? [this.all] : [this.all, this]) {
      if (synced) entries.set(key, synced)
      else entries.delete(key)
      if (cameBackAs !== undefined) deletions.set(key, cameBackAs)
    }
    if (versions.length > 0) this.deletedVersions.set(key, versions)
    if (this.all.deletions.size <= MAX_REMEMBERED_DELETIONS) return
    // A tenth goes at once, as finding a map's first key is slow after many have been deleted.
    const oldest = [...this.all.deletions.keys()].slice(0, MAX_REMEMBERED_DELETIONS / 10)
    for (const forgotten of oldest) this.forgetDeletion(forgotten)
  }

  private forgetDeletion(key: string): void {
    for (const map of [this.all.deletions, this.deletions, this.deletedVersions]) map.delete(key)
  }

  private noteSize(): void {
    this.sizeSeen = this.parts.fs.stat(this.path)?.size
  }

  private async append(path: string, lines: (Line | string)[]): Promise<void> {
    const { fs, dataDir } = this.parts
    const folder = statesFolderIn(dataDir)
    await makeFolders(fs, folder, 0o700)
    try {
      const isNew = fs.stat(path) === undefined
      if (path === this.path) this.isOutdated()
      const file = fs.open(path, 'append')
      try {
        for (let at = 0; at < lines.length; at += LINES_PER_WRITE) {
          const texts = lines.slice(at, at + LINES_PER_WRITE).map((line) => JSON.stringify(line))
          // The first line break ends a line that was cut short.
          file.write(new TextEncoder().encode(`\n${texts.join('\n')}`))
        }
      } finally {
        file.close()
        if (path === this.path) this.noteSize()
      }
      await fs.flush(isNew ? [path, folder] : [path])
    } catch (error) {
      throw failureTo('write', path, error)
    }
  }
}

export function isForWantOfRoom(error: unknown): boolean {
  return error instanceof Error && (['ENOSPC', 'EDQUOT'].includes(codeOf(error) ?? '') || isForWantOfRoom(error.cause))
}

export function* linesIn(fs: FileSystem, path: string): Generator<string> {
  const decoder = new TextDecoder()
  let rest = ''
  for (const piece of fs.read(path)) {
    const lines = (rest + decoder.decode(piece, { stream: true })).split('\n')
    rest = lines.pop()!
    yield* lines
  }
  yield rest
}

/** A damaged line is passed over. That is safe, as nothing that is not known to have been seen is replaced. */
function parsed(text: string): Line | undefined {
  try {
    const value: unknown = JSON.parse(text)
    const fits = Array.isArray(value) ? typeof value[0] === 'string' : typeof value === 'object' && value !== null
    return fits ? (value as Line) : undefined
  } catch {
    return undefined
  }
}
