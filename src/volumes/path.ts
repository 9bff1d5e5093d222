import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, NotFoundError, type FileSystemCode } from '../errors.ts'
import { checkDepth, faultInName, quote } from '../files/path.ts'
import type { ByteRange } from './api.ts'
import { MAX_PATH_BYTES } from './limits.ts'

const CAUSES: Record<FileSystemCode, string> = {
  EEXIST: 'file already exists',
  EFBIG: 'too much for one commit',
  EINVAL: 'invalid argument',
  EISDIR: 'illegal operation on a directory',
  ELOOP: 'it is a symbolic link, and those are not followed',
  ENAMETOOLONG: `a path may have ${MAX_PATH_BYTES} bytes`,
  ENOENT: 'no such file or directory',
  ENOTDIR: 'not a directory',
  ENOTEMPTY: 'directory not empty',
}

/** What sets a conflict copy's name apart. It does not count towards the length of a path. */
export const COPY_MARK = /(?: \(conflict \d{4}-\d\d-\d\d [\da-f]{6}\)|\.conflict-\d{4}-\d\d-\d\d-[\da-f]{6})/
/** What a check's report puts after the key of an old version. */
export const VERSION_MARK = / \(version (null|[\da-f]{26})\)$/

/** A call, as its errors name it. */
export interface Doing {
  syscall: string
  path: string
  dest?: string
}

export function fsError(code: FileSystemCode, doing: Doing, cause: string = CAUSES[code]): Error {
  const paths = doing.dest === undefined ? quote(doing.path) : `${quote(doing.path)} -> ${quote(doing.dest)}`
  const message = `${code}: ${cause}, ${doing.syscall} ${paths}`
  return Object.assign(new (code === 'ENOENT' ? NotFoundError : InvalidInputError)(message), { code, ...doing })
}

/** The path as it is stored: `./a//b/` is `a/b`, and the root is `''`. */
export function cleanPath(doing: Doing, path: string = doing.path): string {
  if (typeof path !== 'string') throw new InvalidInputError(`The path for ${doing.syscall} must be a string.`)
  if (path.startsWith('/') && path !== '/')
    throw fsError('EINVAL', doing, 'a path in a volume is relative, so leave out the first "/"')
  const names = path.split('/').filter((name) => name !== '' && name !== '.')
  for (const name of names) {
    const fault = name === '..' ? 'is ".."' : faultInName(name)
    if (fault !== undefined) throw fsError('EINVAL', doing, `a name in the path ${fault}`)
  }
  checkDepth(names.length, path)
  const clean = names.join('/')
  checkLength(clean, doing)
  return clean
}

export function checkLength(path: string, doing: Doing): void {
  if (path.length * 3 <= MAX_PATH_BYTES) return
  if (fromString(path.replace(COPY_MARK, '')).length > MAX_PATH_BYTES) throw fsError('ENAMETOOLONG', doing)
}

export function checkRange({ start = 0, end = Infinity }: ByteRange, doing: Doing): void {
  if (!Number.isSafeInteger(start) || start < 0 || !(end >= start) || Math.floor(end) !== end)
    throw fsError('EINVAL', doing, 'start and end are whole numbers, with 0 <= start <= end')
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')))
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1)
}

/** The key of a folder's own row, with which the keys of everything in it begin. */
export function folderKey(path: string): string {
  return path === '' ? '' : `${path}/`
}

export function isFolderKey(key: string): boolean {
  return key === '' || key.endsWith('/')
}
