// What a push or pull leaves alone, on both sides: the lines of each `.ringstoreignore`, and `--exclude`.

import ignore, { type Ignore } from 'ignore'
import { concat } from 'uint8arrays/concat'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { COPY_MARK } from '../volumes/path.ts'
import type { FileSystem } from './api.ts'
import { diskPathOf, failureTo, foldersAbove, parentOf, statIfReachable } from './entries.ts'
import { MAX_IGNORE_FILE_BYTES } from './limits.ts'
import type { CompareOptions } from './options.ts'

const IGNORE_FILE = '.ringstoreignore'
const COPY_MARKS = new RegExp(COPY_MARK, 'g')

/** Whether a key is that of a file of rules, or of a conflict copy of one. */
export function isRulesFile(key: string): boolean {
  return key.includes(IGNORE_FILE) && key.slice(parentOf(key).length).replace(COPY_MARKS, '') === IGNORE_FILE
}

/** These say that a program on this machine is at work, and would mislead its namesake on another. */
export const LOCAL_TO_A_MACHINE = [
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

/** What each of those patterns has in it. Trying them all on every ordinary name would take a large share of a scan. */
const MAY_BE_LOCAL = /(?:^|\/)[.~]|Thumbs\.db|lost\+found/

/** The rules as they are on disk during one comparison. As in git, a file's lines are for its own folder and those below. */
export class Ignores {
  private readonly given: Ignore | undefined
  private readonly builtIn: Ignore | undefined
  private readonly files = new Map<string, Ignore[]>()
  private readonly folders = new Map<string, boolean>([['', false]])

  constructor(
    private readonly fs: FileSystem,
    private readonly root: string,
    { exclude = [], twoWay }: Pick<CompareOptions, 'exclude' | 'twoWay'>,
  ) {
    this.given = exclude.length === 0 ? undefined : rulesOf(exclude.join('\n'), '--exclude')
    this.builtIn = twoWay === true ? rulesOf(LOCAL_TO_A_MACHINE.join('\n'), '') : undefined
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
    // A conflict copy that was left out could never be fetched, and its file would be sent again and again.
    const original = (path: string): string => path.replace(COPY_MARKS, '')
    let verdict = this.given && verdictOf(this.given, original(key))
    for (const folder of [...foldersAbove(key)].reverse().concat('')) {
      if (verdict !== undefined) break
      const verdicts = this.rulesIn(folder).map((rules) => verdictOf(rules, original(key.slice(folder.length))))
      verdict = verdicts.includes(true) || verdicts.find((each) => each !== undefined)
    }
    return verdict ?? (MAY_BE_LOCAL.test(original(key)) && verdictOf(this.builtIn, original(key)) === true)
  }

  /** An edit of the rules that has lost a conflict counts too, until someone deletes that copy. */
  private rulesIn(folder: string): Ignore[] {
    if (this.files.has(folder)) return this.files.get(folder)!
    const read = (name: string): Ignore[] => [this.read(diskPathOf(this.root, folder + name)) ?? []].flat()
    const rules = read(IGNORE_FILE)
    for (const name of rules.length === 0 ? [] : this.fs.list(diskPathOf(this.root, folder)))
      if (typeof name === 'string' && name !== IGNORE_FILE && isRulesFile(name)) rules.push(...read(name))
    this.files.set(folder, rules)
    return rules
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
    return rulesOf(textOf(bytes, path), quote(path))
  }
}

/** Refuses patterns that would not match what their writer meant. */
export function checkPatterns(patterns: string[]): void {
  rulesOf(patterns.join('\n'), '--exclude')
}

function textOf(bytes: Uint8Array, path: string): string {
  try {
    // Windows PowerShell writes UTF-16, and marks it so.
    return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8', { fatal: true }).decode(bytes)
  } catch {
    throw new InvalidInputError(`${quote(path)} is not UTF-8 text. Save it as that.`)
  }
}

/** Names from macOS are often decomposed, and look the same as those that people type. */
function rulesOf(text: string, source: string): Ignore {
  const lines = text.normalize().split(/\r\n?|\n/)
  return ignore({ ignorecase: false, allowRelativePaths: true }).add(lines.map((line) => asPattern(line, source)))
}

/** In git some slips match nothing, and no harm is done. Here the files would be sent, so each is mended or refused. */
function asPattern(line: string, source: string): string {
  const pattern = (line.endsWith('\\ ') ? line.trimStart() : line.trim()).replace(/^(!?)\.\//, '$1/')
  if (pattern.startsWith('#')) return ''
  const advice = /(?<!\\)\\(\p{L}|\d|$)/u.test(pattern)
    ? 'Write / between names.'
    : /\s#(\s|$)/.test(pattern) && 'Put a comment on a line of its own, or write \\# for that sign.'
  if (advice) throw new InvalidInputError(`${source} has the pattern ${quote(pattern)}. ${advice}`)
  return pattern
}

function verdictOf(rules: Ignore | undefined, key: string): boolean | undefined {
  const result = rules?.test(key.normalize())
  return result?.ignored === true ? true : result?.unignored === true ? false : undefined
}
