import { randomUUID } from 'node:crypto'
import { closeSync, existsSync, fstatSync } from 'node:fs'
import { copyFile, open, readdir, readFile, rm, rmdir, stat } from 'node:fs/promises'
import { uptime } from 'node:os'
import { join, relative, sep } from 'node:path'
import { messageOf } from '../errors.ts'
import { quote } from '../files/path.ts'
import { hasCode } from '../system-errors.ts'
import { holdWithin, isRoot, type HeldFolder } from './held.ts'
import { PIECES } from './limits.ts'
import type { Outbox } from './outbox.ts'
import type { Remote } from './remote.ts'
import type { Warn } from './warnings.ts'

/** What rclone notes of the file `vfs/REMOTE/PATH`, in `vfsMeta/REMOTE/PATH`. */
interface Noted {
  Dirty: boolean
  Size: number
  ModTime: string
  /** The ranges that the cache has. */
  Rs: { Pos: number; Size: number }[] | null
  /** It ends in the version that the file began as. */
  Fingerprint: string
}

interface Cached {
  notePath: string
  contentPath: string
  /** In the volume. */
  path: string
}

/** Moves to the outbox the files that a mount of the first release, which ran rclone, had yet to send. */
export async function adoptRcloneCache(
  mounts: HeldFolder,
  name: string,
  outbox: Outbox,
  remote: Remote,
  warn: Warn,
): Promise<void> {
  if (!existsSync(join(mounts.held, name))) return
  const cache = holdWithin(mounts, name)
  try {
    // Whoever owns it decides where the paths in it lead.
    if (isRoot() && fstatSync(cache.fd).uid !== 0)
      return warn(`${cache.path} may hold files that an earlier mount did not send. Mount as its owner to send them.`)
    if (!(await adoptAll(cache, outbox, remote, warn))) return
    for (const inner of await readdir(cache.held)) await rm(join(cache.held, inner), { recursive: true, force: true })
    await rmdir(join(mounts.held, name))
  } finally {
    closeSync(cache.fd)
  }
}

/** Says whether nothing is left to send. */
async function adoptAll(
  { held: cacheDir, path: shownDir }: HeldFolder,
  outbox: Outbox,
  remote: Remote,
  warn: Warn,
): Promise<boolean> {
  const notes = join(cacheDir, 'vfsMeta')
  const entries = await readdir(notes, { recursive: true, withFileTypes: true }).catch((error: unknown) => {
    if (hasCode(error, 'ENOENT')) return []
    throw error
  })
  let isEmptied = true
  for (const entry of entries.filter((found) => found.isFile())) {
    const notePath = join(entry.parentPath, entry.name)
    const inCache = relative(notes, notePath)
    const [contentPath, path] = [join(cacheDir, 'vfs', inCache), inCache.split(sep).slice(1).join('/')]
    try {
      await adopt({ notePath, contentPath, path }, outbox, remote)
      await rm(notePath)
    } catch (error) {
      isEmptied = false
      warn(
        `What an earlier mount left of ${quote(path)} cannot be sent, and stays in ${join(shownDir, 'vfs', inCache)}. ${messageOf(error)}`,
      )
    }
  }
  return isEmptied
}

async function adopt({ notePath, contentPath, path }: Cached, outbox: Outbox, remote: Remote): Promise<void> {
  const noted = JSON.parse(await readFile(notePath, 'utf8')) as Noted
  if (!noted.Dirty) return
  const { size, ctimeMs } = await stat(contentPath)
  if (size !== noted.Size) throw new Error('It is not as long as it should be.')
  const version = /,([\da-f]+)$/.exec(noted.Fingerprint)?.[1] ?? null
  const content = outbox.newContent()
  await content.use((held) => copyFile(contentPath, held))
  const file = await content.use((held) => open(held, 'r+'))
  try {
    // rclone fetched the unchanged parts of a file only when it was about to send it.
    for (const range of missingRanges(noted)) {
      if (version === null) throw new Error('Only part of it is there.')
      await file.writev([await remote.read({ path, version, ...range })], range.start)
    }
  } finally {
    await file.close()
  }
  // rclone flushed nothing, so a file from before the machine started may be torn, and is not to replace anything.
  const aside = ctimeMs < Date.now() - uptime() * 1000
  const facts = { path, size, mtimeMs: Date.parse(noted.ModTime), content: content.name }
  await outbox.put(randomUUID(), { ...facts, aside, replaces: aside ? null : version })
}

function* missingRanges({ Rs, Size }: Noted): Generator<{ start: number; end: number }> {
  let start = 0
  for (const held of [...(Rs ?? []), { Pos: Size, Size: 0 }]) {
    for (; start < held.Pos; start += PIECES.bytes) yield { start, end: Math.min(held.Pos, start + PIECES.bytes) - 1 }
    start = held.Pos + held.Size
  }
}
