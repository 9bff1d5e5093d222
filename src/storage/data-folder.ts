import { randomUUID } from 'node:crypto'
import { access, constants, link, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { codeOf, InvalidInputError, messageOf, RingstoreError } from '../errors.ts'
import { fullDiskError, isFullDisk, makeFolder, syncFolder, writeFlushed } from './disk/flush.ts'
import { encodeState, STATE_FILE } from './disk/node-state.ts'
import { keepOwner, VERSION_FILE } from './owner.ts'

export { syncFolder } from './disk/flush.ts'
export { freeBytes } from './disk/space.ts'
export { keepOwner } from './owner.ts'

/** The layout that this release reads and writes. */
export const FORMAT_VERSION = 2

const DRAFT_PREFIX = '.ringstore-draft-'

/** What file systems, desktops and version control leave in a folder that its owner thinks of as empty. */
const CLUTTER = new Set([
  'lost+found',
  '.DS_Store',
  '.localized',
  '.fseventsd',
  '.Spotlight-V100',
  '.TemporaryItems',
  '.Trashes',
  'Thumbs.db',
  'desktop.ini',
  '$RECYCLE.BIN',
  'System Volume Information',
  '.directory',
  '.snapshot',
  '.snapshots',
  '.zfs',
  '@eaDir',
  '.gitignore',
  '.gitkeep',
  '.keep',
])
const CLUTTER_PREFIXES = [DRAFT_PREFIX, STATE_FILE, '._', '.Trash-']

/** Makes `dataDir` a data folder, or checks that it is one that this release can use. It writes nothing to one that is. */
export async function prepareDataFolder(dataDir: string): Promise<void> {
  if (dataDir === '') throw new InvalidInputError('The path of the data folder is empty. Name a folder.')
  try {
    await makeFolder(dataDir)
    await access(dataDir, constants.R_OK | constants.W_OK | constants.X_OK)
    const names = await readdir(dataDir)
    if (!names.includes(VERSION_FILE)) {
      checkEmpty(dataDir, names)
      // Whoever made the folder may not have flushed its name. Its parent may be closed to this user.
      await syncFolder(dirname(resolve(dataDir))).catch(() => {})
      // The state file is written before the version file. So if a folder has a version file but neither a state nor an
      // index, it has lost them, and is not merely new.
      await createOnce(dataDir, STATE_FILE, encodeState({ commits: 0, entryCount: 0, values: new Map() }))
      await createOnce(dataDir, VERSION_FILE, Buffer.from(`${FORMAT_VERSION}\n`))
    }
    await checkVersion(dataDir)
  } catch (error) {
    throw explain(error, dataDir)
  }
}

/** Marks an upgraded folder, which older releases then refuse. Only the holder of the folder's lock may call it. */
export async function raiseFormat(dataDir: string): Promise<void> {
  if ((await checkVersion(dataDir)) === FORMAT_VERSION) return
  // Writing over one digit cannot be half done, and takes no room on a full disk.
  await writeFile(join(dataDir, VERSION_FILE), `${FORMAT_VERSION}\n`, { flag: 'r+', flush: true })
}

/**
 * The bytes of a file in the data folder that only its owner can read, made by `make` if there is none yet.
 * Callers that race all get the same bytes, and they are flushed before anyone gets them.
 */
export async function readOrCreateSecret(
  dataDir: string,
  name: string,
  make: () => Promise<Uint8Array>,
): Promise<Uint8Array> {
  await prepareDataFolder(dataDir)
  const read = async (): Promise<Uint8Array> => new Uint8Array(await readFile(join(dataDir, name)))
  try {
    const secret = await read()
    // The caller that won a race may not have flushed the name yet.
    await syncFolder(dataDir)
    return secret
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw explain(error, dataDir)
  }
  const secret = await make()
  try {
    await createOnce(dataDir, name, secret)
    return await read()
  } catch (error) {
    throw explain(error, dataDir)
  }
}

function checkEmpty(dataDir: string, names: string[]): void {
  const foreign = names.find((name) => !CLUTTER.has(name) && !CLUTTER_PREFIXES.some((start) => name.startsWith(start)))
  if (foreign === undefined) return
  if (names.includes(STATE_FILE)) {
    throw new InvalidInputError(
      `${dataDir} has lost its ${VERSION_FILE}. Write ${FORMAT_VERSION} into a file of that name.`,
    )
  }
  throw new InvalidInputError(
    `${dataDir} is not a Ringstore data folder: it holds "${foreign}" and no ${VERSION_FILE}. Choose a new or empty folder.`,
  )
}

async function checkVersion(dataDir: string): Promise<number> {
  const path = join(dataDir, VERSION_FILE)
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    if (codeOf(error) === 'EISDIR') return ''
    throw error
  })
  if (!/^[1-9]\d{0,8}$/.test(text.trim())) {
    throw new InvalidInputError(
      `${path} is damaged: it should hold only the folder's format version. ` +
        `If this release made the folder, write ${FORMAT_VERSION} into that file.`,
    )
  }
  if (Number(text) > FORMAT_VERSION) {
    throw new InvalidInputError(
      `${dataDir} is from a newer version of Ringstore: its format is ${Number(text)}, and this release reads ` +
        `${FORMAT_VERSION}. Upgrade Ringstore, or choose another folder.`,
    )
  }
  return Number(text)
}

/** Gives the file its name only once it is whole, and leaves one that already has the name alone. */
async function createOnce(folder: string, name: string, bytes: Uint8Array): Promise<void> {
  const draft = join(folder, DRAFT_PREFIX + randomUUID())
  const path = join(folder, name)
  try {
    await writeFlushed(draft, bytes)
    keepOwner(folder, draft)
    await link(draft, path).catch(async (error: unknown) => {
      if (codeOf(error) === 'EEXIST') return
      if (!['EPERM', 'ENOTSUP', 'ENOSYS', 'EISDIR'].includes(codeOf(error) ?? '')) throw error
      // FAT and some network file systems have no hard links, so there a narrow race remains.
      await access(path).catch(() => rename(draft, path))
    })
  } finally {
    await rm(draft, { force: true })
  }
  await syncFolder(folder)
}

function explain(error: unknown, dataDir: string): Error {
  if (error instanceof RingstoreError) return error
  if (isFullDisk(error)) return fullDiskError(dataDir)
  switch (codeOf(error)) {
    case 'EEXIST':
    case 'ENOTDIR':
      return new InvalidInputError(
        `${dataDir} cannot be the data folder: it is a file, or lies under one. Choose a new or empty folder.`,
      )
    case 'EACCES':
    case 'EPERM':
    case 'EROFS':
      return new InvalidInputError(
        `The data folder ${dataDir} is not writable by this user (${messageOf(error)}). ` +
          'Change its permissions, or choose another folder.',
      )
    default:
      return new InvalidInputError(
        `Cannot use ${dataDir} as the data folder (${messageOf(error)}). Check the path, or choose another folder.`,
      )
  }
}
