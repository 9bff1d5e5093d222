import { COPY_MARK } from '../../volumes/path.ts'
import type { World } from '../world.ts'
import { ROOT, type Folder } from './folder.ts'
import { contentOf, LARGE_BYTES } from './workload.ts'

const SMALL_BYTES = 500
/** Few enough for users to collide. `c` is the name of a folder and of a file. */
const FOLDERS = ['', '', 'a/', 'b/', 'a/c/', 'c/']
const NAMES = ['1.txt', '2.txt', '3.txt', '4.txt', 'c']

/** What is known of one value that a user has saved. */
interface Saved {
  in: Folder
  /** The folders in which a user has overwritten or deleted it. */
  givenUpIn: Set<Folder>
  /** A user has moved it or had it fetched again, which can rightly outlive a deletion elsewhere. */
  mayStay: boolean
}

/** Does at random what people do in a folder, and remembers which contents they have given up. */
export class FileUser {
  private readonly saved = new Map<string, Saved>()

  constructor(private readonly world: World) {}

  act(folder: Folder): void {
    const { timeline } = this.world
    const paths = [...folder.values().keys()]
    const [action, path] = [timeline.random(), timeline.pick(paths)]
    const parent = path?.slice(0, Math.max(0, path.lastIndexOf('/')))
    if (path === undefined || action < 0.3) this.saveNew(folder)
    else if (action < 0.45) this.save(folder, path)
    else if (action < 0.6) this.saveByRename(folder, path)
    else if (action < 0.75) this.remove(folder, path)
    else if (action < 0.87) this.move(folder, path, this.somePath())
    else if (action < 0.94 && parent) this.move(folder, parent, timeline.pick(['a', 'b', 'c', 'b/d'])!)
    else if (action < 0.99 && parent) this.remove(folder, parent)
    else if (action >= 0.99) for (const name of folder.fs.list(ROOT)) this.remove(folder, name)
  }

  saveNew(folder: Folder): void {
    const path = this.somePath()
    if (this.makeRoomFor(folder, path) && folder.fs.stat(`${ROOT}/${path}`)?.type !== 'folder') this.save(folder, path)
  }

  mayHaveRestored(folder: Folder): void {
    for (const saved of this.saved.values()) saved.mayStay ||= saved.givenUpIn.has(folder)
  }

  inspect(folder: Folder): void {
    for (const [path, value] of folder.values())
      if (!this.saved.has(value))
        this.world.violate(`a file is damaged: ${folder.machine.host} has ${value} at ${path}`)
  }

  /** `folders` are those whose machines are left. Each value that was saved in one is in one, unless it was given up. */
  checkKept(folders: Folder[]): void {
    const values = new Set(folders.flatMap((folder) => [...folder.values().values()]))
    for (const [value, saved] of this.saved) {
      if (folders.includes(saved.in) && saved.givenUpIn.size === 0 && !values.has(value))
        this.world.violate(`${value} was saved on ${saved.in.machine.host}, nobody gave it up, and it is lost`)
    }
  }

  /** A value that was given up may be left only as a conflict copy, which its user had yet to see. */
  checkGone(stored: Map<string, string>, folders: Folder[]): void {
    for (const [path, value] of stored) {
      const { givenUpIn, mayStay } = this.saved.get(value)!
      if (!mayStay && !COPY_MARK.test(path) && folders.some((folder) => givenUpIn.has(folder)))
        this.world.violate(`${value} was given up, and has come back at ${path}`)
    }
  }

  private somePath(): string {
    const { timeline } = this.world
    return timeline.pick(FOLDERS)! + timeline.pick(NAMES)!
  }

  private save(folder: Folder, path: string): void {
    this.giveUp(folder, path)
    folder.fs.save(`${ROOT}/${path}`, this.newContent(folder, path))
  }

  private saveByRename(folder: Folder, path: string): void {
    this.giveUp(folder, path)
    folder.fs.save(`${ROOT}/${path}.draft`, this.newContent(folder, path))
    folder.fs.move(`${ROOT}/${path}.draft`, `${ROOT}/${path}`)
  }

  private remove(folder: Folder, path: string): void {
    this.world.note(`  ${folder.machine.host} deletes ${path}`)
    this.giveUp(folder, path)
    folder.fs.removeTree(`${ROOT}/${path}`)
  }

  private move(folder: Folder, from: string, to: string): void {
    const { fs } = folder
    if (`${to}/`.startsWith(`${from}/`) || !this.makeRoomFor(folder, to)) return
    const inTheWay = fs.stat(`${ROOT}/${to}`)?.type
    if (inTheWay === 'folder' || (inTheWay !== undefined && fs.stat(`${ROOT}/${from}`)!.type === 'folder')) return
    this.world.note(`  ${folder.machine.host} moves ${from} to ${to}`)
    this.giveUp(folder, to)
    for (const saved of this.savedAt(folder, from)) saved.mayStay = true
    fs.move(`${ROOT}/${from}`, `${ROOT}/${to}`)
  }

  /** Makes the folders above a path, unless a file is in the way. */
  private makeRoomFor({ fs }: Folder, path: string): boolean {
    for (let at = path.indexOf('/'); at !== -1; at = path.indexOf('/', at + 1)) {
      const above = `${ROOT}/${path.slice(0, at)}`
      if (fs.stat(above) === undefined) fs.makeFolder(above, 0o755)
      else if (fs.stat(above)!.type !== 'folder') return false
    }
    return true
  }

  private newContent(folder: Folder, path: string): Uint8Array {
    const value = `synced#${this.saved.size + 1}`
    this.saved.set(value, { in: folder, givenUpIn: new Set(), mayStay: false })
    this.world.note(`  ${folder.machine.host} saves ${value} at ${path}`)
    return contentOf(value, this.world.timeline.random() < 0.3 ? LARGE_BYTES : SMALL_BYTES)
  }

  private giveUp(folder: Folder, path: string): void {
    for (const saved of this.savedAt(folder, path)) saved.givenUpIn.add(folder)
  }

  private savedAt(folder: Folder, path: string): Saved[] {
    const under = [...folder.values()].filter(([each]) => `${each}/`.startsWith(`${path}/`))
    return under.flatMap(([, value]) => this.saved.get(value) ?? [])
  }
}
