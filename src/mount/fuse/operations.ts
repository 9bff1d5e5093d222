import { constants } from 'node:fs'
import { statfs } from 'node:fs/promises'
import { quote } from '../../files/path.ts'
import { ErrnoError } from '../errno-error.ts'
import type { FileCalls, OpenHandle } from '../file-calls.ts'
import type { InodeTree } from '../inode-tree.ts'
import type { Inode, DirEntry } from '../inode.ts'
import { MAX_NAME_BYTES } from '../limits.ts'
import { freshMsOf, type NameCalls } from '../name-calls.ts'
import type { Warn } from '../warnings.ts'
import type { Handlers } from './channel.ts'
import * as messages from './messages.ts'
import type { FuseRequest } from './messages.ts'

interface Parts {
  tree: InodeTree
  names: NameCalls
  files: FileCalls
  /** Its disk's free space is what a program can write at once. */
  outboxDir: string
  warn: Warn
}

export interface Operations {
  handlers: Handlers
  /** An unmount drops the kernel's last messages, so this releases the files that programs have closed by then. */
  releaseClosed(): Promise<void>
}

/** Turns each of the kernel's requests into a call on names or files. */
export function operationsOf({ tree, names, files, outboxDir, warn }: Parts): Operations {
  const openFiles = new Map<number, OpenHandle & { isFlushed?: boolean }>()
  const listings = new Map<number, DirEntry[]>()
  let lastHandle = 0

  const inodeOf = (request: FuseRequest): Inode => tree.byId(request.inodeId)
  const fileOf = (request: FuseRequest) => openFiles.get(request.i64(0))!

  function entryReply(inode: Inode | undefined): Buffer {
    if (inode === undefined) throw new ErrnoError('ENOENT')
    tree.giveToKernel(inode)
    return messages.entryOut(inode, freshMsOf(inode))
  }

  function opened(file: OpenHandle): Buffer {
    openFiles.set(++lastHandle, file)
    return messages.openOut(lastHandle, true)
  }

  async function release(handle: number): Promise<void> {
    const file = openFiles.get(handle)!
    openFiles.delete(handle)
    await files.release(file)
  }

  const handlers: Handlers = {
    init: messages.initOut,
    statfs: async () => messages.statfsOut(await statfs(outboxDir)),
    lookup: async (request) => entryReply(await names.lookup(inodeOf(request), request.name(0))),
    forget: (request) => tree.forget(request.inodeId, request.i64(0)),
    batchForget(request) {
      for (let index = 0; index < request.u32(0); index++)
        tree.forget(request.i64(8 + 16 * index), request.i64(16 + 16 * index))
    },
    getattr: (request) => messages.attrOut(inodeOf(request)),
    async setattr(request) {
      const [inode, changes] = [inodeOf(request), messages.setattrIn(request)]
      if (Object.keys(changes).length > 0) await files.amend(inode, changes)
      return messages.attrOut(inode)
    },

    readlink: (request) => Buffer.from(inodeOf(request).stored!.target!),
    symlink: async (request) => entryReply(await names.symlink(inodeOf(request), request.name(0), request.texts(0)[1])),
    mkdir: async (request) => entryReply(await names.mkdir(inodeOf(request), request.name(8), request.u32(0) & 0o7777)),
    unlink: (request) => names.unlink(inodeOf(request), request.name(0)),
    rmdir: (request) => names.rmdir(inodeOf(request), request.name(0)),
    rename: (request) => names.rename(inodeOf(request), request.name(8), tree.byId(request.i64(0)), request.name(8, 1)),
    // This is what a file system with no hard links says, and programs then copy or rename.
    link: () => Promise.reject(new ErrnoError('EPERM')),
    async mknod(request) {
      if ((request.u32(0) & constants.S_IFMT) !== constants.S_IFREG) throw new ErrnoError('EPERM')
      const file = await files.create(inodeOf(request), request.name(16), request.u32(0) & 0o7777)
      await files.release(file)
      return entryReply(file.inode)
    },

    async create(request) {
      const file = await files.create(inodeOf(request), request.name(16), request.u32(4) & 0o7777)
      return Buffer.concat([entryReply(file.inode), opened(file)])
    },
    open: async (request) => opened(await files.open(inodeOf(request), request.u32(0), request.pid)),
    read: (request) => files.read(fileOf(request), request.i64(8), request.u32(16)),
    async write(request) {
      const file = fileOf(request)
      file.isFlushed = false
      return messages.writeOut(await files.write(file, request.i64(8), request.body.subarray(40, 40 + request.u32(16))))
    },
    // A shell closes one descriptor of a file before it writes to another, so this does not mean that the file is whole.
    flush: (request) => void (fileOf(request).isFlushed = true),
    fsync: (request) => files.sync(fileOf(request)),
    release: (request) => release(request.i64(0)),

    opendir: () => messages.openOut(++lastHandle, false),
    async readdir(request) {
      const [folder, handle, start] = [inodeOf(request), request.i64(0), request.i64(8)]
      if (start === 0 || !listings.has(handle)) listings.set(handle, listingOf(folder, await names.list(folder), warn))
      return messages.dirents(listings.get(handle)!, start, request.u32(16))
    },
    releasedir: (request) => void listings.delete(request.i64(0)),
  }

  return {
    handlers,
    async releaseClosed() {
      for (const [handle, { isFlushed }] of openFiles) if (isFlushed === true) await release(handle)
    },
  }
}

function listingOf(folder: Inode, children: DirEntry[], warn: Warn): DirEntry[] {
  const shown = children.filter(({ name }) => Buffer.byteLength(name) <= MAX_NAME_BYTES)
  if (shown.length < children.length)
    warn(`The folder ${quote(folder.path)} has names of over ${MAX_NAME_BYTES} bytes, which a mount cannot show.`)
  return [
    { id: folder.id, name: '.', type: 'folder' },
    { id: (folder.parent ?? folder).id, name: '..', type: 'folder' },
    ...shown,
  ]
}
