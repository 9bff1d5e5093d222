import { execFile } from 'node:child_process'
import { constants } from 'node:fs'
import { endianness } from 'node:os'
import { promisify } from 'node:util'
import { InvalidInputError } from '../../errors.ts'
import type { Warn } from '../warnings.ts'

/** Its name changed with libfuse 3.17. */
const LIBFUSE = ['libfuse3.so.4', 'libfuse3.so.3']
const F_SETFD = 2
const F_SETFL = 4
const FD_CLOEXEC = 1
const POLLIN = 1
const LOCK_EX_NB = 2 | 4

const NEEDS_LINUX =
  '"mount" works only on Linux. Here, connect your file manager to the address that "ringstore webdav credentials" prints.'
const NEEDS_KOFFI =
  '"mount" needs the optional package koffi, which is not installed. Install Ringstore again without --omit=optional.'
const NEEDS_FUSE = '"mount" needs FUSE 3. Install it with "sudo apt install fuse3" on Debian or Ubuntu.'

/** The few system calls that a mount needs and Node lacks. */
export interface Syscalls {
  /** Mounts a folder, and gives the descriptor from which its requests are read. Reading that never blocks. */
  mount(dir: string, options: string[]): number
  /** Resolves when there is something to read, or after the time. Its calls must not overlap. */
  untilReadable(fd: number, timeoutMs: number): Promise<void>
  /** Takes a lock that lasts as long as the descriptor, unless another process has it. */
  tryLock(fd: number): boolean
}

export async function loadSyscalls(): Promise<Syscalls> {
  if (process.platform !== 'linux' || endianness() !== 'LE') throw new InvalidInputError(NEEDS_LINUX)
  const { default: koffi } = await import('koffi').catch(() => Promise.reject(new Error(NEEDS_KOFFI)))
  const [library] = LIBFUSE.flatMap((name) => {
    try {
      return [koffi.load(name)]
    } catch {
      return []
    }
  })
  if (library === undefined) throw new Error(NEEDS_FUSE)
  // It mounts by itself as root, and otherwise through fusermount3. The C library's calls are found through it too.
  const openChannel = library.func('int fuse_open_channel(const char *dir, const char *options)')
  const fcntl = library.func('int fcntl(int fd, int command, ...)')
  const poll = library.func('int poll(void *fds, unsigned long count, int timeout)')
  const flock = library.func('int flock(int fd, int operation)')
  // Another thread writes to this `struct pollfd`, so it cannot be in memory that the garbage collector moves or frees.
  const pollFd: unknown = koffi.alloc('int', 2)

  return {
    mount(dir, options) {
      const fd = openChannel(dir, options.join(',')) as number
      if (fd < 0)
        throw new Error('The folder could not be mounted. That takes the package fuse3, and access to /dev/fuse.')
      fcntl(fd, F_SETFD, 'int', FD_CLOEXEC)
      fcntl(fd, F_SETFL, 'int', constants.O_NONBLOCK)
      return fd
    },
    untilReadable(fd, timeoutMs) {
      koffi.encode(pollFd, 'int', [fd, POLLIN], 2)
      return new Promise((resolve) => poll.async(pollFd, 1, timeoutMs, () => resolve()))
    },
    tryLock: (fd) => flock(fd, LOCK_EX_NB) === 0,
  }
}

/** Takes a mount away, even if a program is still in the folder. */
export async function detach(dir: string, warn: Warn): Promise<void> {
  await promisify(execFile)('fusermount3', ['-uz', dir]).catch(() =>
    warn(`The folder is still mounted. Run: fusermount3 -uz ${JSON.stringify(dir)}`),
  )
}
