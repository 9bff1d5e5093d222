// The small files in the data folder that hold tokens, credentials and flags.

import { readFile, rename, rm, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import { keepOwner, syncFolder } from './storage/data-folder.ts'
import { hasCode } from './system-errors.ts'

/** Replaces a file of the data folder in one step that survives a power cut. Only the folder's user can read it. */
export async function writePrivate(path: string, text: string): Promise<void> {
  const draft = `${path}.new`
  await rm(draft, { force: true })
  await writeFile(draft, text, { mode: 0o600, flag: 'wx', flush: true })
  keepOwner(dirname(path), draft)
  await rename(draft, path)
  await syncFolder(dirname(path))
}

/** Removes a file of the data folder, so that a power cut cannot bring it back. */
export async function removePrivate(path: string): Promise<void> {
  await rm(path, { force: true })
  await syncFolder(dirname(path))
}

export function writePrivateJson(path: string, value: unknown): Promise<void> {
  return writePrivate(path, `${JSON.stringify(value, null, 2)}\n`)
}

/** A file's text, or `undefined` if there is no such file. */
export async function readIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, 'utf8')
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined
    throw error
  }
}
