// What a push or pull leaves alone, on both sides: the lines of each `.ringstoreignore`, and `--exclude`.

import ignore, { type Ignore } from 'ignore'
import { concat } from 'uint8arrays/concat'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { quote } from '../files/path.ts'
import type { FileSystem } from './api.ts'
import { diskPathOf, failureTo, foldersAbove, parentOf, statIfReachable } from './entries.ts'
import { MAX_IGNORE_FILE_BYTES } from './limits.ts'
import type { CompareOptions } from './options.ts'

export const IGNORE_FILE = '.ringstoreignore'

/** These say that a program on this machine is at work, and would mislead its namesake on another. */
const LOCAL_TO_A_MACHINE = [
  '.DS_Store',
  'Thumbs.db',
  '/lost+found/',
  '/.Trash-*/',
  '.*.sw[m-p]',
  '.#*',
  '~$*',
  '.~lock.*#',
  '.goutputstream-*',
  '.fuse_hidden*',
  '.nfs[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*',
  '**/.git/**/*.lock',
  '**/.git/gc.pid',
]

/** The rules as they are on disk during one comparison. As in git, a file's lines are for its own folder and those below. */
export class Ignores {
  private readonly given: Ignore | undefined
  private readonly builtIn: Ignore | undefined
  private readonly files = new Map<string, Ignore | undefined>()
  private readonly folders = new Map<string, boolean>([['', false]])

  constructor(
    private readonly fs: FileSystem,
    private readonly root: string,
    { exclude = [], twoWay }: Pick<CompareOptions, 'exclude' | 'twoWay'>,
  ) {
    this.given = exclude.length === 0 ? undefined : rulesOf(exclude.map(asPattern).join('\n'))
    this.builtIn = twoWay === true ? rulesOf(LOCAL_TO_A_MACHINE.join('\n')) : undefined
  }

  /** It throws if a file of rules cannot be read, since what that was to keep back would be sent. */
  has(key: string): boolean {
    return this.hasFolder(parentOf(key)) || this.matches(key)
  }

  private hasFolder(folder: string): boolean {
    if (!this.folders.has(folder)) this.folders.set(folder, this.has(folder))
    return this.folders.get(folder)!
  }

  /** The command's patterns come first, and then the nearest file that has something to say. */
  private matches(key: string): boolean {
    let verdict = verdictOf(this.given, key)
    for (const folder of [...foldersAbove(key)].reverse().concat(''))
      verdict ??= verdictOf(this.rulesIn(folder), key.slice(folder.length))
    return verdict ?? verdictOf(this.builtIn, key) ?? false
  }

  private rulesIn(folder: string): Ignore | undefined {
    if (!this.files.has(folder)) this.files.set(folder, this.read(diskPathOf(this.root, folder + IGNORE_FILE)))
    return this.files.get(folder)
  }

  private read(path: string): Ignore | undefined {
    const { fs } = this
    const found = statIfReachable(fs, path)
    if (found === undefined) return undefined
    if (found.type !== 'file') throw new InvalidInputError(`${quote(path)} has to be a file, and is a ${found.type}.`)
    if (found.size > MAX_IGNORE_FILE_BYTES)
      throw new TooLargeError(`${quote(path)} may have ${MAX_IGNORE_FILE_BYTES} bytes.`)
    let bytes: Uint8Array
    try {
      bytes = concat([...fs.read(path)])
    } catch (error) {
      throw failureTo('read', path, error)
    }
    try {
      // Windows PowerShell writes UTF-16, and marks it so.
      const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8'
      return rulesOf(new TextDecoder(encoding, { fatal: true }).decode(bytes))
    } catch {
      throw new InvalidInputError(`${quote(path)} is not UTF-8 text. Save it as that.`)
    }
  }
}

/** A shell completes a name to `./build/`, which as a pattern would match nothing. */
function asPattern(given: string): string {
  return given.trimStart().replace(/^\.\//, '/')
}

/** Names from macOS are often decomposed, and look the same as those that people type. */
function rulesOf(text: string): Ignore {
  return ignore({ ignorecase: false, allowRelativePaths: true }).add(text.normalize().replaceAll(/\r\n?/g, '\n'))
}

function verdictOf(rules: Ignore | undefined, key: string): boolean | undefined {
  const result = rules?.test(key.normalize())
  return result?.ignored === true ? true : result?.unignored === true ? false : undefined
}
