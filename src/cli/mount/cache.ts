import { readdir, readFile } from 'node:fs/promises'
import { join, relative, sep } from 'node:path'
import { hasCode } from '../failure.ts'

// What rclone's cache says of the files in it. Each has a JSON file at `vfsMeta/REMOTE/PATH`.

export interface Cached {
  /** It has changes that are not in the volume. */
  unsent: boolean
  /** The version that it began as. rclone notes it as a checksum, which is how the relay gives it. */
  version: string | undefined
}

/** The files whose changes are only in rclone's cache, whether they wait their turn or are still open. */
export async function unsentIn(cacheDir: string): Promise<string[]> {
  const root = join(cacheDir, 'vfsMeta')
  const paths: string[] = []
  for (const path of await filesUnder(root))
    if ((await stateIn(path))?.unsent === true) paths.push(relative(root, path).split(sep).slice(1).join('/'))
  return paths
}

export async function cachedAt(cacheDir: string, path: string): Promise<Cached | undefined> {
  const root = join(cacheDir, 'vfsMeta')
  const [remote] = await readdir(root).catch(() => [])
  return remote === undefined ? undefined : stateIn(join(root, remote, path))
}

async function stateIn(file: string): Promise<Cached | undefined> {
  try {
    const state = await readFile(file, 'utf8')
    // One that is being rewritten counts as unsent, which is the safe side.
    return { unsent: !/"Dirty":\s*false/.test(state), version: /"Fingerprint":\s*"[^"]*,([\da-f]+)"/.exec(state)?.[1] }
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR', 'EISDIR', 'ENAMETOOLONG')) return undefined
    throw error
  }
}

async function filesUnder(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
    if (hasCode(error, 'ENOENT')) return []
    throw error
  })
  const paths: string[][] = []
  for (const entry of entries)
    paths.push(entry.isDirectory() ? await filesUnder(join(folder, entry.name)) : [join(folder, entry.name)])
  return paths.flat()
}
