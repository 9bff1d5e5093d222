import { randomUUID } from 'node:crypto'
import { closeSync, existsSync, fstatSync } from 'node:fs'
import { copyFile, open, readdir, readFile, rm, rmdir, stat } from 'node:fs/promises'
import { uptime } from 'node:os'
import { join, relative, sep } from 'node:path'
import { messageOf } from '../errors.ts'
import { quote } from '../files/path.ts'
import { hasCode } from '../system-errors.ts'
import { PIECES } from './limits.ts'
import { openSubfolder, isRoot, type OpenFolder } from './open-folder.ts'
import type { Outbox } from './outbox.ts'
import type { VolumeClient } from './volume-client.ts'
import type { Warn } from './warnings.ts'

/** What rclone notes of the file `vfs/REMOTE/PATH`, in `vfsMeta/REMOTE/PATH`. */
interface RcloneMeta {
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
  mounts: OpenFolder,
  name: string,
  outbox: Outbox,
  remote: VolumeClient,
  warn: Warn,
): Promise<void> {
  if (!existsSync(join(mounts.fdPath, name))) return
  const cache = openSubfolder(mounts, name)
  try {
    // Whoever owns it decides where the paths in it lead.
    if (isRoot() && fstatSync(cache.fd).uid !== 0)
      return warn(`${cache.path} may hold files that an earlier mount did not send. Mount as its owner to send them.`)
    if (!(await adoptAll(cache, outbox, remote, warn))) return
    for (const inner of await readdir(cache.fdPath))
      await rm(join(cache.fdPath, inner), { recursive: true, force: true })
    await rmdir(join(mounts.fdPath, name))
  } finally {
    closeSync(cache.fd)
  }
}

/** Says whether nothing is left to send. */
async function adoptAll(
  { fdPath: cacheDir, path: shownDir }: OpenFolder,
  outbox: Outbox,
  remote: VolumeClient,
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

async function adopt({ notePath, contentPath, path }: Cached, outbox: Outbox, remote: VolumeClient): Promise<void> {
  const meta = JSON.parse(await readFile(notePath, 'utf8')) as RcloneMeta
  if (!meta.Dirty) return
  const { size, ctimeMs } = await stat(contentPath)
  if (size !== meta.Size) throw new Error('It is not as long as it should be.')
  const version = /,([\da-f]+)$/.exec(meta.Fingerprint)?.[1] ?? null
  const content = outbox.newContent()
  await content.use((fdPath) => copyFile(contentPath, fdPath))
  const file = await content.use((fdPath) => open(fdPath, 'r+'))
  try {
    // rclone fetched the unchanged parts of a file only when it was about to send it.
    for (const range of missingRanges(meta)) {
      if (version === null) throw new Error('Only part of it is there.')
      await file.writev([await remote.read({ path, version, ...range })], range.start)
    }
  } finally {
    await file.close()
  }
  // rclone flushed nothing, so a file from before the machine started may be torn, and is not to replace anything.
  const aside = ctimeMs < Date.now() - uptime() * 1000
  const facts = { path, size, mtimeMs: Date.parse(meta.ModTime), content: content.name }
  await outbox.put(randomUUID(), { ...facts, aside, replaces: aside ? null : version })
}

function* missingRanges({ Rs, Size }: RcloneMeta): Generator<{ start: number; end: number }> {
  let start = 0
  for (const cached of [...(Rs ?? []), { Pos: Size, Size: 0 }]) {
    for (; start < cached.Pos; start += PIECES.bytes)
      yield { start, end: Math.min(cached.Pos, start + PIECES.bytes) - 1 }
    start = cached.Pos + cached.Size
  }
}
