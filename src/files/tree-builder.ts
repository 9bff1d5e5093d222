import { importer, importFile, type ImporterOptions, type ImportResult } from 'ipfs-unixfs-importer'
import { CID } from 'multiformats/cid'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import type { BlockWriter } from './block-writer.ts'
import { MAX_OPEN_ENTRIES } from './limits.ts'
import { quote } from './path.ts'

/** A stored file, link or folder, as its parent links to it. */
export type Child = Pick<ImportResult, 'cid' | 'size'>

interface OpenFolder {
  name: string
  /** Each child as `CID size`. A string takes a tenth of the memory of the objects, which counts in a large folder. */
  children: Map<string, string>
}

/** The importer writes to its options, so each call gets its own. The writer does the pipelining. */
function importerOptions(): ImporterOptions {
  return { profile: 'unixfs-v1-2025', blockWriteConcurrency: 1, fileImportConcurrency: 1 }
}

export async function storeFile(writer: BlockWriter, content: AsyncIterable<Uint8Array>): Promise<Child> {
  return importFile({ content }, writer, importerOptions())
}

export async function storeSymlink(writer: BlockWriter, target: string): Promise<Child> {
  return lastOf(importer([{ path: 'link', link: target }], writer, importerOptions()))
}

/**
 * Builds folders from the bottom up, and gives the importer one finished folder at a time. Given whole paths, it would
 * hold the entire tree in memory, join a name that ends in a backslash to the next, and leave subfolders out of the
 * size at which it shards a folder, so that its CIDs would differ from those of other IPFS implementations.
 */
export class TreeBuilder {
  readonly #writer: BlockWriter
  readonly #root: OpenFolder = { name: '', children: new Map() }
  /** The folders below the root that can still get entries, outermost first. */
  readonly #open: OpenFolder[] = []
  #openEntries = 0

  constructor(writer: BlockWriter) {
    this.#writer = writer
  }

  /** Makes this the current folder, and stores those that the walk has left. */
  async enter(names: string[]): Promise<void> {
    let shared = 0
    while (shared < names.length && this.#open[shared]?.name === names[shared]) shared++
    while (this.#open.length > shared) await this.#closeCurrent()
    for (const name of names.slice(shared)) {
      this.checkFree(name)
      this.#open.push({ name, children: new Map() })
    }
  }

  /** Fails unless the current folder can take an entry of this name. */
  checkFree(name: string): void {
    const path = (): string => quote([...this.#open.map((folder) => folder.name), name].join('/'))
    if (this.#current.children.has(name)) {
      throw new InvalidInputError(`${path()} comes twice. Give each path once, and a folder's entries together.`)
    }
    if (this.#openEntries >= MAX_OPEN_ENTRIES) {
      throw new TooLargeError(
        `Cannot store ${path()}: a folder and those above it hold at most ${MAX_OPEN_ENTRIES} entries. Split it up.`,
      )
    }
  }

  add(name: string, { cid, size }: Child): void {
    this.#current.children.set(name, [cid.toString(), size].join(' '))
    this.#openEntries++
  }

  async finish(): Promise<Child> {
    await this.enter([])
    return this.#store(this.#root)
  }

  get #current(): OpenFolder {
    return this.#open.at(-1) ?? this.#root
  }

  async #closeCurrent(): Promise<void> {
    const folder = this.#current
    this.#open.pop()
    this.#openEntries -= folder.children.size
    this.add(folder.name, await this.#store(folder))
  }

  async #store({ children }: OpenFolder): Promise<Child> {
    async function* dagBuilder(): AsyncGenerator<() => Promise<ImportResult>> {
      for (const [path, packed] of children) {
        children.delete(path)
        yield async () => unpack(path, packed)
      }
    }
    return lastOf(importer([], this.#writer, { ...importerOptions(), wrapWithDirectory: true, dagBuilder }))
  }
}

function unpack(path: string, packed: string): ImportResult {
  const [cid = '', size = ''] = packed.split(' ')
  return { path, cid: CID.parse(cid), size: BigInt(size) }
}

async function lastOf(results: AsyncIterable<ImportResult>): Promise<Child> {
  let last: ImportResult | undefined
  for await (const result of results) last = result
  if (last === undefined) throw new Error('The importer returned no result.')
  return last
}
