import QuickLRU from 'quick-lru'
import { codeOf } from '../../errors.ts'
import type { OpenEntry, Ringstore, Volume, VolumeEntry } from '../../index.ts'
import type { Exchange } from '../../web/exchange.ts'
import { asVolumeError, HttpError } from '../../web/http-error.ts'
import { entryAt, type OpenVolumes } from '../../web/open-volumes.ts'
import { advisingOnRoom } from '../../web/room-advice.ts'
import { MOUNT_READ_VERSIONS, TEXT_PIECE_CHARS } from '../limits.ts'
import { isStoredProperty } from '../webdav/stored-properties.ts'
import { MOUNT_HEADER, VOLUME_GONE } from './protocol.ts'
import type { AnswerOf, ArgsOf, CallName, MountEntry, MountFailure, MountRequest } from './protocol.ts'

/** What a volume says of a path, and a program can be told as it is. */
const PATH_CODES = /^E(EXIST|FBIG|INVAL|ISDIR|LOOP|NAMETOOLONG|NOENT|NOTDIR|NOTEMPTY)$/
const CODES_BY_STATUS: Record<number, string> = { 400: 'EINVAL', 403: 'EACCES', 413: 'EFBIG', 507: 'ENOSPC' }

type PlainCall = Exclude<CallName, 'list' | 'read'>
type Served<Name extends PlainCall> = (
  volume: Volume,
  args: ArgsOf<Name>,
  exchange: Exchange,
) => Promise<AnswerOf<Name>>

const CALLS: { [Name in PlainCall]: Served<Name> } = {
  async stat(volume, { path }, { signal }) {
    const entry = await entryAt(volume, path, signal)
    return entry === undefined ? null : shown(entry)
  },
  write,
  amend,
  async mkdir(volume, { path, mode }, { signal }) {
    await volume.mkdir(path, { mode, signal })
    return shown(await volume.stat(path, { signal }))
  },
  async symlink(volume, { path, target }, { signal }) {
    await volume.symlink(target, path, { signal })
    return shown(await volume.stat(path, { signal }))
  },
  rename: (volume, { path, to, replaces }, { signal }) =>
    volume.rename(path, to, { replaces, signal }).then(() => null),
  unlink: (volume, { path, replaces }, { signal }) =>
    volume.rm(path, { replaces, force: true, signal }).then(() => null),
  rmdir: (volume, { path }, { signal }) => volume.rmdir(path, { signal }).then(() => null),
}

/** Answers the calls of mounts, once they have been authenticated. */
export function mountServer(node: () => Ringstore, volumes: OpenVolumes): (exchange: Exchange) => Promise<void> {
  /** A version never changes, so a file that is being read outlasts whatever becomes of its path. */
  const beingRead = new QuickLRU<string, OpenEntry>({ maxSize: MOUNT_READ_VERSIONS })

  async function read(volume: Volume, { path, version, ...range }: ArgsOf<'read'>, exchange: Exchange): Promise<void> {
    const { signal } = exchange
    const key = `${volume.id} ${volume.createdAtMs} ${version}`
    const entry = beingRead.get(key) ?? (await volume.open(path, { version, signal }))
    beingRead.set(key, entry)
    await exchange.waitForTransferSlot()
    await exchange.stream(200, {}, entry.read({ ...range, signal }))
  }

  async function volumeOf({ volume: name, volumeId, minCopies, allowStale }: MountRequest): Promise<Volume> {
    const known = await volumes.find(name, { minCopies, allowStale })
    if (known?.id === volumeId) return known
    // The handle may be that of an earlier volume than the mount's.
    volumes.forget(name)
    const volume = await volumes.find(name, { minCopies, allowStale })
    if (volume?.id === volumeId) return volume
    throw new HttpError(
      VOLUME_GONE,
      `The volume that was mounted as ${JSON.stringify(name)} has been removed. Stop the mount, and it says where its unsent files are.`,
    )
  }

  async function serve(exchange: Exchange): Promise<void> {
    const request = requestIn(exchange)
    const { call, args } = request
    const volume = await volumeOf(request)
    if (call === 'list') return exchange.stream(200, {}, linesOf(volume, args.path, exchange.signal))
    if (call === 'read') return read(volume, args as ArgsOf<'read'>, exchange)
    exchange.reply(200, {}, JSON.stringify(await (CALLS[call] as Served<PlainCall>)(volume, args, exchange)))
  }

  return (exchange) =>
    volumes
      .retryingIfRemoved(exchange, () => advisingOnRoom(node, serve(exchange)))
      .catch((error: unknown) => {
        if (exchange.response.headersSent) throw error
        const { status, message } = asVolumeError(error, 'mount')
        const code = PATH_CODES.exec(codeOf(error) ?? '')?.[0] ?? CODES_BY_STATUS[status] ?? 'EIO'
        exchange.reply(status, {}, JSON.stringify({ code, message } satisfies MountFailure))
      })
}

function requestIn(exchange: Exchange): MountRequest {
  try {
    const request = JSON.parse(decodeURIComponent(exchange.header(MOUNT_HEADER)!)) as MountRequest
    const isKnown = ['list', 'read', ...Object.keys(CALLS)].includes(request.call)
    if (isKnown && [request.volume, request.volumeId, request.args.path].every((text) => typeof text === 'string'))
      return request
  } catch {
    // It gets the same answer as an unknown call.
  }
  throw new HttpError(400, 'The node does not know this call. If it runs another version than the mount, restart both.')
}

async function write(volume: Volume, args: ArgsOf<'write'>, exchange: Exchange): Promise<AnswerOf<'write'>> {
  const { path, replaces, aside, mode, mtimeMs } = args
  const { signal } = exchange
  const content = await exchange.toStore(exchange.body())
  let version = ''
  if (aside) {
    for await (const outcome of volume.writeMany([{ type: 'file', path, content, mode, mtimeMs, replaces }], {
      signal,
    }))
      if (outcome.status === 'refused') throw outcome.error
    return { version }
  }
  // WebDAV's properties belong to the file, while S3's headers describe the content that is being replaced.
  const old = replaces === null ? undefined : await entryAt(volume, path, signal)
  const metadata = Object.fromEntries(Object.entries(old?.metadata ?? {}).filter(([name]) => isStoredProperty(name)))
  const onVersion = (written: string): void => void (version = written)
  // Another writer may have removed the folder meanwhile, and an edit beats a concurrent delete.
  await volume.writeFile(path, content, { mode, mtimeMs, metadata, replaces, recursive: true, onVersion, signal })
  return { version }
}

async function amend(volume: Volume, args: ArgsOf<'amend'>, { signal }: Exchange): Promise<AnswerOf<'amend'>> {
  const { path, version, mode, mtimeMs } = args
  /**
   * Reads the entry back after a change. Another writer may have replaced it in between, and a mount that took that
   * version for its own would later save over it unread. So the entry counts only if it looks as expected.
   */
  async function entryIfAs(expected: VolumeEntry): Promise<VolumeEntry | undefined> {
    const found = await entryAt(volume, path, signal)
    const facts = expected.type === 'folder' ? (['type'] as const) : (['type', 'size', 'mode', 'mtimeMs'] as const)
    return facts.every((fact) => found?.[fact] === expected[fact]) ? found : undefined
  }
  let entry: VolumeEntry | undefined = await entryAt(volume, path, signal)
  if (entry === undefined || (entry.type !== 'folder' && entry.version !== version)) return null
  if (mode !== undefined && mode !== entry.mode) {
    await volume.chmod(path, mode, { replaces: entry.version, signal })
    entry = await entryIfAs({ ...entry, mode: mode & 0o7777 })
  }
  if (entry !== undefined && mtimeMs !== undefined) {
    const mtime = new Date(mtimeMs)
    await volume.utimes(path, 0, mtime, { replaces: entry.version, signal })
    entry = await entryIfAs({ ...entry, mtimeMs: +mtime })
  }
  return entry === undefined ? null : shown(entry)
}

async function* linesOf(volume: Volume, path: string, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  let text = ''
  for await (const entry of volume.walk(path, { recursive: false, signal })) {
    text += `${JSON.stringify(shown(entry))}\n`
    if (text.length < TEXT_PIECE_CHARS) continue
    yield Buffer.from(text)
    text = ''
  }
  yield Buffer.from(text)
}

function shown({ path, type, size, mode, mtimeMs, target, version }: VolumeEntry): MountEntry {
  return { path, type, size, mode, mtimeMs, target, version }
}
