// Seeded random file operations, each done in a mount and in a real folder, which have to agree on every result.
import { createHash } from 'node:crypto'
import * as fs from 'node:fs/promises'
import { isDeepStrictEqual } from 'node:util'
import { uniformInt } from 'pure-rand/distribution/uniformInt'
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus'

/** Few names, so that operations meet. A folder's name is sometimes used for a file, and the other way round. */
const FILES = ['a', 'b', 'conf', 'ü %+.txt']
const FOLDERS = ['d', 'e']
/** In a row of the volume's table, in one block, and in several. */
const SIZES = [0, 1, 7, 7, 7, 300, 5000, 70_000, 1_200_000]
const MOST_HANDLES = 4
/** Times that were set on purpose are before this one. Only those can be the same in both folders. */
const SET_BEFORE_MS = Date.UTC(2020, 0)

const digest = (bytes) => `${bytes.length} bytes ${createHash('sha1').update(bytes).digest('hex').slice(0, 8)}`

/** Every path under a folder, with what is there. */
export async function treeOf(root, path = '', tree = {}) {
  for (const name of await fs.readdir(`${root}/${path}`)) {
    const [inner, stats] = [path + name, await fs.lstat(`${root}/${path}${name}`)]
    const mode = (stats.mode & 0o777).toString(8)
    const time = stats.mtimeMs < SET_BEFORE_MS ? ` at ${Math.floor(stats.mtimeMs)}` : ''
    if (stats.isSymbolicLink()) tree[inner] = `link to ${await fs.readlink(`${root}/${inner}`)}`
    else if (stats.isFile()) tree[inner] = `${digest(await fs.readFile(`${root}/${inner}`))}, ${mode}${time}`
    else await treeOf(root, `${inner}/`, Object.assign(tree, { [inner]: `folder, ${mode}` }))
  }
  return tree
}

export class FileOperations {
  /** What has been done, for the report of a failure. */
  history = []
  /** Each is a pair: the mount's, and the real folder's. */
  #handles = []
  #random

  constructor(seed, mounted, real) {
    this.#random = xoroshiro128plus(seed)
    this.roots = [mounted, real]
  }

  below(count) {
    return uniformInt(this.#random, 0, count - 1)
  }

  get hasOpenFiles() {
    return this.#handles.length > 0
  }

  async step() {
    const names = Object.keys(await treeOf(this.roots[1])).sort()
    const [kind, ...args] = this.#choose(names)
    const results = []
    for (const side of [0, 1]) results.push(await this.#run(side, kind, args).catch((error) => error.code ?? error))
    this.history.push(`${kind} ${args.map((arg) => (Buffer.isBuffer(arg) ? digest(arg) : arg)).join(' ')}`)
    if (kind === 'close' || (kind === 'open' && results[1] !== undefined)) this.#handles.splice(args[0], 1)
    if (!isDeepStrictEqual(...results))
      throw new Error(`The mount gave ${results[0]}, and the folder ${results[1]}:\n${this.history.join('\n')}`)
  }

  async closeAll() {
    await Promise.all(this.#handles.splice(0).flatMap((pair) => pair.map((handle) => handle.close())))
  }

  #choose(existing) {
    const pick = (list) => list[this.below(list.length)]
    const folder = () => Array.from({ length: pick([0, 0, 1, 1, 2]) }, () => `${pick(FOLDERS)}/`).join('')
    const anew = (names) => folder() + pick(this.below(12) === 0 ? [...FILES, ...FOLDERS] : names)
    const known = (names) => {
      const found = existing.filter((path) => names.includes(path.split('/').at(-1)))
      return found.length === 0 || this.below(10) === 0 ? anew(names) : pick(found)
    }
    const bytes = () => Buffer.alloc(pick(SIZES), `${this.history.length}-${this.below(1e6)};`)
    const handle = this.below(Math.max(1, this.#handles.length))
    const choices = [
      [5, () => ['write', anew(FILES), bytes()]],
      [2, () => ['write', known(FILES), bytes()]],
      [2, () => ['append', known(FILES), bytes()]],
      [2, () => ['truncate', known(FILES), pick(SIZES)]],
      [3, () => ['read', known(FILES)]],
      [3, () => ['rename', known(FILES), known(FILES)]],
      [2, () => ['rename', known(FILES), anew(FILES)]],
      [2, () => ['rename', known(FOLDERS), anew(FOLDERS)]],
      [3, () => ['unlink', known(FILES)]],
      [3, () => ['mkdir', anew(FOLDERS)]],
      [1, () => ['rmdir', known(FOLDERS)]],
      [2, () => ['touch', known(FILES), 1e9 + this.below(1e8)]],
      [1, () => ['chmod', known(FILES), pick([0o700, 0o744, 0o755])]],
      [1, () => ['list', folder()]],
      [
        this.#handles.length < MOST_HANDLES ? 3 : 0,
        () => ['open', this.#handles.push([]) - 1, known(FILES), pick(['r', 'r+', 'r+', 'w+', 'a+', 'wx+'])],
      ],
      [this.hasOpenFiles ? 3 : 0, () => ['writeAt', handle, pick(SIZES), bytes()]],
      [this.hasOpenFiles ? 2 : 0, () => ['readAll', handle]],
      [this.hasOpenFiles ? 1 : 0, () => ['resize', handle, pick(SIZES)]],
      [this.hasOpenFiles ? 1 : 0, () => ['sync', handle]],
      [this.hasOpenFiles ? 3 : 0, () => ['close', handle]],
    ]
    return pick(choices.flatMap(([weight, choice]) => Array(weight).fill(choice)))()
  }

  async #run(side, kind, args) {
    const at = (path) => `${this.roots[side]}/${path}`
    const opened = (index) => this.#handles[index][side]
    const operations = {
      write: (path, bytes) => fs.writeFile(at(path), bytes),
      append: (path, bytes) => fs.appendFile(at(path), bytes),
      truncate: (path, size) => fs.truncate(at(path), size),
      read: async (path) => digest(await fs.readFile(at(path))),
      rename: (from, to) => fs.rename(at(from), at(to)),
      unlink: (path) => fs.unlink(at(path)),
      mkdir: (path) => fs.mkdir(at(path)),
      rmdir: (path) => fs.rmdir(at(path)),
      touch: (path, seconds) => fs.utimes(at(path), seconds, seconds),
      chmod: (path, mode) => fs.chmod(at(path), mode),
      list: async (path) => (await fs.readdir(at(path))).sort(),
      open: async (index, path, flags) => void (this.#handles[index][side] = await fs.open(at(path), flags)),
      writeAt: async (index, offset, bytes) => (await opened(index).write(bytes, 0, bytes.length, offset)).bytesWritten,
      resize: (index, size) => opened(index).truncate(size),
      sync: (index) => opened(index).sync(),
      close: (index) => opened(index).close(),
      async readAll(index) {
        const stats = await opened(index).stat()
        const { buffer, bytesRead } = await opened(index).read(Buffer.alloc(stats.size + 1), { position: 0 })
        return `${stats.size}: ${digest(buffer.subarray(0, bytesRead))}`
      },
    }
    return operations[kind](...args)
  }
}
