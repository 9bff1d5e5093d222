import {
  closeSync,
  existsSync,
  linkSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { InvalidInputError } from '../errors.ts'
import { namesToStore, quote } from '../files/path.ts'
import { explained, hasCode } from '../system-errors.ts'
import { STAGE_PREFIX } from './entries.ts'
import { flushAll, foldersUpTo } from './flush.ts'
import type { GetHeader } from './tree-headers.ts'

/** On Windows these would name another folder, a stream of another file, or a device. */
const UNSAFE_ON_WINDOWS = /[\\:]|[. ]$|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)/i

export function checkLocalName(name: string): void {
  if (process.platform === 'win32' && UNSAFE_ON_WINDOWS.test(name))
    throw new InvalidInputError(`Windows cannot have a file named ${quote(name)}.`)
}

/**
 * Writes a tree that arrives as headers and content. It is built in a private, hidden folder and moved to its target
 * only when it is whole and flushed. Everything in there is created exclusively, under a folder that this writer made, so that not even
 * two names that the file system takes for one can lead a write through a link.
 *
 * The calls are synchronous: that is fastest for small files, and holds the node back when the disk is slow.
 */
export class TreeWriter {
  private readonly target: string
  private readonly force: boolean
  private stage: string | undefined
  private root: GetHeader | undefined
  /** The path of each folder on the way to the current entry, the root's first. */
  private readonly folders: string[] = []
  /** The files and folders in the stage. A link is flushed with its folder. */
  private readonly unflushed: string[] = []
  /** The folders whose names the move to the target relies on. */
  private parents: string[] = []
  private file: { descriptor: number; path: string; missingBytes: number } | undefined

  constructor(target: string, force: boolean) {
    this.target = resolve(target)
    this.force = force
  }

  write(item: GetHeader | Uint8Array): void {
    try {
      if (item instanceof Uint8Array) this.append(item)
      else this.create(item)
    } catch (error) {
      const path = item instanceof Uint8Array ? (this.file?.path ?? '') : item.path
      const shown = quote(join(this.target, path))
      if (hasCode(error, 'EEXIST') && path !== '') {
        throw new InvalidInputError(`Cannot write ${shown}: this file system takes it for another name in its folder.`)
      }
      throw explained(error, `Cannot write ${shown}`)
    }
  }

  /** Moves the finished tree to its target, and returns the header of its root. */
  async commit(): Promise<GetHeader> {
    const root = this.root
    if (root === undefined) throw new Error('The node sent nothing to write.')
    try {
      this.closeFile()
      // A file system may record a rename long before the content, which a power cut would then leave empty.
      await flushAll(this.unflushed)
      this.moveIntoPlace(root)
      this.cleanUp()
      await flushAll(this.parents)
    } catch (error) {
      throw explained(error, `Cannot write ${quote(this.target)}`)
    }
    return root
  }

  /** Removes whatever was not committed. */
  cleanUp(): void {
    if (this.file !== undefined) closeSync(this.file.descriptor)
    this.file = undefined
    if (this.stage !== undefined) rmSync(this.stage, { recursive: true, force: true })
  }

  private get staged(): string {
    if (this.stage === undefined) throw new Error('The node sent an entry before the root of its tree.')
    return join(this.stage, 'partial')
  }

  private create(header: GetHeader): void {
    this.closeFile()
    if (header.path === '' && this.root === undefined) this.begin(header)
    else this.checkPlace(header.path)

    const path = join(this.staged, header.path)
    if (header.type !== 'symlink') this.unflushed.push(path)
    if (header.type === 'file') {
      this.file = { descriptor: openSync(path, 'wx'), path: header.path, missingBytes: header.sizeBytes }
    } else if (header.type === 'folder') {
      mkdirSync(path)
      this.folders.push(header.path)
    } else {
      symlinkSync(header.target, path)
    }
  }

  private begin(root: GetHeader): void {
    // An empty folder is filled, not replaced: it may be a mount point, or the shell's current folder.
    const parent = this.checkTarget(root) === 'empty folder' ? this.target : dirname(this.target)
    const firstMade = existsSync(parent) ? undefined : mkdirSync(parent, { recursive: true })
    this.parents = foldersUpTo(parent, firstMade === undefined ? parent : dirname(firstMade))
    this.stage = mkdtempSync(join(parent, STAGE_PREFIX))
    this.root = root
  }

  private checkPlace(path: string): void {
    const names = namesToStore(path)
    const name = names.pop()
    if (name === undefined || this.folders[names.length] !== names.join('/')) {
      throw new InvalidInputError(`Refusing to write ${quote(path)}: it is not inside a folder of the tree.`)
    }
    checkLocalName(name)
    this.folders.length = names.length + 1
  }

  private append(chunk: Uint8Array): void {
    if (this.file === undefined) throw new Error('The node sent content that belongs to no file.')
    writeFileSync(this.file.descriptor, chunk)
    this.file.missingBytes -= chunk.length
  }

  private closeFile(): void {
    const file = this.file
    if (file === undefined) return
    this.file = undefined
    closeSync(file.descriptor)
    if (file.missingBytes !== 0) throw new Error(`${quote(join(this.target, file.path))} arrived with the wrong size.`)
  }

  /** What is at the target, if it may be written. This is asked before the transfer and again after it. */
  private checkTarget(root: GetHeader): 'nothing' | 'replaceable' | 'empty folder' {
    const stats = lstatSync(this.target, { throwIfNoEntry: false })
    if (stats === undefined) return 'nothing'
    const shown = quote(this.target)
    if (stats.isFile() || stats.isSymbolicLink()) {
      if (this.force) return 'replaceable'
      throw new InvalidInputError(`${shown} already exists. Choose another path, or replace it with --force.`)
    }
    if (!stats.isDirectory()) {
      throw new InvalidInputError(`${shown} is a device, pipe or socket. To write to it, use "ringstore cat".`)
    }
    if (root.type !== 'folder') {
      throw new InvalidInputError(`${shown} is a folder. Give -o the path of the ${root.type} itself, name included.`)
    }
    if (readdirSync(this.target).every((name) => join(this.target, name) === this.stage)) return 'empty folder'
    throw new InvalidInputError(`${shown} already exists and is not empty. Choose a new or empty folder.`)
  }

  private moveIntoPlace(root: GetHeader): void {
    const found = this.checkTarget(root)
    if (found === 'empty folder') {
      for (const name of readdirSync(this.staged)) renameSync(join(this.staged, name), join(this.target, name))
    } else if (found === 'replaceable') {
      if (root.type === 'folder') unlinkSync(this.target)
      renameSync(this.staged, this.target)
    } else if (root.type === 'file') {
      placeWithoutReplacing(this.staged, this.target)
    } else if (root.type === 'symlink') {
      symlinkSync(root.target, this.target)
    } else {
      renameSync(this.staged, this.target)
    }
  }
}

/** Unlike a rename, a hard link fails if the target has just appeared. Some file systems have none. */
function placeWithoutReplacing(staged: string, target: string): void {
  try {
    linkSync(staged, target)
  } catch (error) {
    if (hasCode(error, 'EEXIST')) throw error
    renameSync(staged, target)
  }
}
