import { isUtf8 } from 'node:buffer'
import { constants, type StatsFs } from 'node:fs'
import type { Attributes } from '../../gateways/mount/protocol.ts'
import { ErrnoError } from '../errno-error.ts'
import type { Inode, DirEntry } from '../inode.ts'
import { FRESH_MS, MAX_NAME_BYTES, MAX_TRANSFER_BYTES } from '../limits.ts'

// The structures of Linux's FUSE protocol, version 7.31, under the names that <linux/fuse.h> gives them.

export const OPCODES = {
  1: 'lookup',
  2: 'forget',
  3: 'getattr',
  4: 'setattr',
  5: 'readlink',
  6: 'symlink',
  8: 'mknod',
  9: 'mkdir',
  10: 'unlink',
  11: 'rmdir',
  12: 'rename',
  13: 'link',
  14: 'open',
  15: 'read',
  16: 'write',
  17: 'statfs',
  18: 'release',
  20: 'fsync',
  25: 'flush',
  26: 'init',
  27: 'opendir',
  28: 'readdir',
  29: 'releasedir',
  35: 'create',
  42: 'batchForget',
} as const
export type FuseOperation = (typeof OPCODES)[keyof typeof OPCODES]

const VERSION = { major: 7, minor: 31 }
const INIT = { asyncRead: 1, atomicTruncate: 1 << 3, bigWrites: 1 << 5, parallelLookups: 1 << 18, maxPages: 1 << 22 }
const SETS = { mode: 1, size: 1 << 3, mtime: 1 << 5, mtimeNow: 1 << 8 }
const KEEP_CACHE = 2
const TYPES = { file: constants.S_IFREG, folder: constants.S_IFDIR, symlink: constants.S_IFLNK }
const PAGE_BYTES = 4096
const HEADER_BYTES = { request: 40, reply: 16 }
/** Reads ahead and releases that the kernel may have under way. */
const MAX_BACKGROUND = 64

/** Room for the largest write and its headers. */
export const REQUEST_BYTES = MAX_TRANSFER_BYTES + PAGE_BYTES

/** A `fuse_in_header`, and the fields after it by their offsets. */
export class FuseRequest {
  readonly operation: FuseOperation | undefined
  readonly unique: bigint
  readonly inodeId: number
  readonly pid: number
  readonly body: Buffer

  constructor(bytes: Buffer) {
    this.operation = (OPCODES as Record<number, FuseOperation>)[bytes.readUInt32LE(4)]
    this.unique = bytes.readBigUInt64LE(8)
    this.inodeId = Number(bytes.readBigUInt64LE(16))
    this.pid = bytes.readUInt32LE(32)
    this.body = Buffer.from(bytes.subarray(HEADER_BYTES.request))
  }

  u32(at: number): number {
    return this.body.readUInt32LE(at)
  }

  i64(at: number): number {
    return Number(this.body.readBigInt64LE(at))
  }

  /** The strings with which it ends. A volume's names are Unicode, and other bytes would not come back the same. */
  texts(at: number): [string, string] {
    const bytes = this.body.subarray(at)
    if (!isUtf8(bytes)) throw new ErrnoError('EILSEQ')
    const [first = '', second = ''] = bytes.toString().split('\0')
    return [first, second]
  }

  name(at: number, index: 0 | 1 = 0): string {
    const name = this.texts(at)[index]
    if (Buffer.byteLength(name) > MAX_NAME_BYTES) throw new ErrnoError('ENAMETOOLONG')
    return name
  }
}

/** What a `fuse_setattr_in` sets. Owners and times of access are not kept. */
export function setattrIn(request: FuseRequest): Attributes & { size?: number } {
  const sets = (flag: number): boolean => (request.u32(0) & flag) !== 0
  const mtimeMs = sets(SETS.mtimeNow) ? Date.now() : request.i64(40) * 1000 + Math.floor(request.u32(60) / 1e6)
  if (sets(SETS.mtime) && Number.isNaN(new Date(mtimeMs).getTime())) throw new ErrnoError('EINVAL')
  return {
    ...(sets(SETS.size) && { size: request.i64(16) }),
    ...(sets(SETS.mode) && { mode: request.u32(68) & 0o7777 }),
    ...(sets(SETS.mtime) && { mtimeMs }),
  }
}

export function outHeader(unique: bigint, errno: number, body: Buffer): Buffer {
  const header = Buffer.alloc(HEADER_BYTES.reply)
  header.writeUInt32LE(header.length + body.length)
  header.writeInt32LE(-errno, 4)
  header.writeBigUInt64LE(unique, 8)
  return header
}

export function initOut(request: FuseRequest): Buffer {
  const flags = request.u32(12) & Object.values(INIT).reduce((all, flag) => all | flag)
  const congestion = (MAX_BACKGROUND * 3) / 4
  const timeStepNs = 1e6
  const settings = [request.u32(8), flags, MAX_BACKGROUND | (congestion << 16), MAX_TRANSFER_BYTES, timeStepNs]
  return padded(u32s(VERSION.major, VERSION.minor, ...settings, MAX_TRANSFER_BYTES / PAGE_BYTES), 64)
}

export function entryOut(inode: Inode, freshMs: number): Buffer {
  const [[nameSeconds, nameNs], [attrSeconds, attrNs]] = [timeOf(freshMs), timeOf(FRESH_MS)]
  return Buffer.concat([i64s(inode.id, 0, nameSeconds, attrSeconds), u32s(nameNs, attrNs), attr(inode)])
}

export function attrOut(inode: Inode): Buffer {
  const [seconds, ns] = timeOf(FRESH_MS)
  return Buffer.concat([i64s(seconds), u32s(ns, 0), attr(inode)])
}

export function openOut(handle: number, keepsCache: boolean): Buffer {
  return Buffer.concat([i64s(handle), u32s(keepsCache ? KEEP_CACHE : 0, 0)])
}

export function writeOut(count: number): Buffer {
  return u32s(count, 0)
}

/** Blocks are counted in units of `frsize`, which older releases of Node do not give. */
export function statfsOut(stats: Omit<StatsFs, 'frsize'> & { frsize?: number }): Buffer {
  const { blocks, bfree, bavail, files, ffree, bsize, frsize = bsize } = stats
  return padded(Buffer.concat([i64s(blocks, bfree, bavail, files, ffree), u32s(bsize, MAX_NAME_BYTES, frsize)]), 80)
}

/** As many `fuse_dirent` as fit, from an index on. */
export function dirents(listing: DirEntry[], start: number, roomBytes: number): Buffer {
  const parts: Buffer[] = []
  for (let index = start, left = roomBytes; index < listing.length; index++) {
    const { id, name, type } = listing[index]!
    const text = Buffer.from(name)
    const entry = Buffer.concat([i64s(id, index + 1), u32s(text.length, TYPES[type] >> 12), text])
    const part = padded(entry, Math.ceil(entry.length / 8) * 8)
    if ((left -= part.length) < 0) break
    parts.push(part)
  }
  return Buffer.concat(parts)
}

function attr({ id, type, gone, facts: { size, mode, mtimeMs } }: Inode): Buffer {
  const [seconds, ns] = timeOf(mtimeMs)
  const links = gone === 'removed' ? 0 : 1
  return Buffer.concat([
    i64s(id, size, Math.ceil(size / 512), seconds, seconds, seconds),
    u32s(ns, ns, ns, TYPES[type] | (mode & 0o7777), links, process.getuid!(), process.getgid!()),
    u32s(0, MAX_TRANSFER_BYTES / 8, 0),
  ])
}

function timeOf(ms: number): [seconds: number, ns: number] {
  const seconds = Math.floor(ms / 1000)
  return [seconds, Math.floor(ms - seconds * 1000) * 1e6]
}

function u32s(...values: number[]): Buffer {
  return Buffer.from(Uint32Array.from(values).buffer)
}

function i64s(...values: number[]): Buffer {
  return Buffer.from(BigInt64Array.from(values, BigInt).buffer)
}

function padded(bytes: Buffer, length: number): Buffer {
  return Buffer.concat([bytes], length)
}
