import { InvalidInputError, TooLargeError } from '../errors.ts'
import type { BlockWriter } from './block-writer.ts'
import { FolderBuilder, type Child } from './folder-builder.ts'
import { MAX_OPEN_ENTRIES } from './limits.ts'
import { quote } from './path.ts'

/** Follows a depth-first walk, and stores each folder as soon as the walk leaves it, so that only one path is held. */
export class TreeBuilder {
  private readonly writer: BlockWriter
  private readonly root = new FolderBuilder('')
  /** The folders below the root that can still get entries, outermost first. */
  private readonly open: FolderBuilder[] = []
  private openEntries = 0

  constructor(writer: BlockWriter) {
    this.writer = writer
  }

  /** Makes this the current folder. */
  async enter(names: string[]): Promise<void> {
    let shared = 0
    while (shared < names.length && this.open[shared]?.name === names[shared]) shared++
    while (this.open.length > shared) await this.closeCurrent()
    for (const name of names.slice(shared)) {
      this.checkFree(name)
      this.open.push(new FolderBuilder(name))
    }
  }

  /** Fails unless the current folder can take an entry of this name. */
  checkFree(name: string): void {
    const path = (): string => quote([...this.open.map((folder) => folder.name), name].join('/'))
    if (this.current.has(name)) {
      throw new InvalidInputError(`${path()} comes twice. Give each path once, and a folder's entries together.`)
    }
    if (this.openEntries >= MAX_OPEN_ENTRIES) {
      throw new TooLargeError(
        `Cannot store ${path()}: a folder and those above it hold at most ${MAX_OPEN_ENTRIES} entries. Split it up.`,
      )
    }
  }

  async add(name: string, child: Child): Promise<void> {
    await this.current.add(name, child)
    this.openEntries++
  }

  async finish(): Promise<Child> {
    await this.enter([])
    return this.root.store(this.writer)
  }

  private get current(): FolderBuilder {
    return this.open.at(-1) ?? this.root
  }

  private async closeCurrent(): Promise<void> {
    const folder = this.current
    this.open.pop()
    this.openEntries -= folder.size
    await this.add(folder.name, await folder.store(this.writer))
  }
}
