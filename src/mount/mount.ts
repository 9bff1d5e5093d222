import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { mkdir, readdir, realpath, rmdir, stat } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { ControlClient, type CallRequest } from '../control/client.ts'
import type { RouteName } from '../control/routes/index.ts'
import { InvalidInputError, messageOf } from '../errors.ts'
import { quote } from '../files/path.ts'
import type { MountedVolume } from '../gateways/mount/protocol.ts'
import { keepOwner } from '../storage/data-folder.ts'
import { explained, hasCode } from '../system-errors.ts'
import { counted } from '../words.ts'
import { listKept, sendWhatWasLeft, warnOfOtherVolume } from './earlier-mounts.ts'
import { detach, loadSyscalls, type Syscalls } from './fuse/syscalls.ts'
import { FLUSH_MS } from './limits.ts'
import { MountedFolder } from './mounted-folder.ts'
import { openFolder, openSubfolder, type OpenFolder } from './open-folder.ts'
import { flush, Outbox } from './outbox.ts'
import { adoptRcloneCache } from './rclone-cache.ts'
import { VolumeClient } from './volume-client.ts'
import { throttledWarnings, type Warn } from './warnings.ts'

const POLL_MS = 200

/** Whoever runs a mount: where its node is, how it is stopped, and where its messages go. */
export interface MountParts {
  dataDir: string
  /** Asks for the unmount. */
  signal: AbortSignal
  onNote: (message: string) => void
  /** Hears that changes did not reach the ring. That is found out while stopping, when nobody would show a thrown error. */
  onFailure: (message: string) => void
  onMounted: (mounted: { volume: string; path: string }) => Promise<void>
  /** Hears that the unmount has to wait for some files. The signal that it gives ends the wait. */
  onWaiting: (files: string) => AbortSignal
}

/** Keeps a volume mounted until the signal aborts or the folder is unmounted. */
export async function mount(parts: MountParts, mounted: MountedVolume, given: string): Promise<void> {
  const { dataDir, signal, onNote } = parts
  const warn = throttledWarnings(onNote)
  const call = async <Name extends RouteName>(route: Name, request: CallRequest<Name> = {}) =>
    (await ControlClient.connect(dataDir, signal)).call(route, request, signal)
  const syscalls = await loadSyscalls()
  const { id, name, writable, createdAtMs } = await call('volumeOpen', { params: { ...mounted } })
  if (name === undefined)
    throw new InvalidInputError('Give the token a name with "ringstore volume open", and mount that.')
  // A node that runs no gateways should say so before anything is mounted.
  await call('mountAccess')
  const dir = await emptyFolder(given)

  if (mounted.allowStale === true) warn('While hosts are out of reach, the mount may show old files and miss new ones.')
  else if (mounted.minCopies !== undefined)
    warn('While hosts are out of reach, the mount takes writes, and may miss a name that only those hosts have.')

  // The next mount of this volume here finds whatever this one could not send.
  const mounts = openSubfolder(openFolder(dataDir), 'mounts', { create: true })
  const place = shortHash(`${name}\n${dir}`)
  const outboxName = `${place}-${shortHash(id)}`
  const outbox = await takeOutbox(syscalls, dataDir, mounts, outboxName)
  const remote = new VolumeClient(dataDir, { ...mounted, volume: name, volumeId: id })
  try {
    for (const other of await readdir(mounts.fdPath))
      if (other.startsWith(place) && other !== outboxName)
        await warnOfOtherVolume(dataDir, mounts, other, { onNote, warn })
    await adoptRcloneCache(mounts, shortHash(`${id} ${createdAtMs} ${dir}`), outbox, remote, warn)
    await sendWhatWasLeft(outbox, remote, signal, { onNote, warn })
    const folder = new MountedFolder({ syscalls, remote, outbox, dir, writable, createdAtMs, warn })
    await serve(parts, folder, remote, { volume: name, path: dir }, warn)
  } finally {
    remote.close()
  }
  await report(parts, mounts, outbox, remote)
}

async function serve(
  parts: MountParts,
  folder: MountedFolder,
  remote: VolumeClient,
  mounted: { volume: string; path: string },
  warn: Warn,
): Promise<void> {
  const { signal, onFailure } = parts
  let isOurs = true
  const unmounted = folder.unmounted.then(() => (isOurs = false))
  try {
    await parts.onMounted(mounted)
    await Promise.race([unmounted, signal.aborted || once(signal, 'abort')])
    await untilSent(parts, folder, remote)
  } finally {
    // Once it has been unmounted from outside, the folder may hold someone else's mount.
    await Promise.all([
      folder.close().catch((error: unknown) => onFailure(messageOf(error))),
      isOurs && detach(mounted.path, warn),
    ])
  }
}

function shortHash(purpose: string): string {
  return createHash('sha256').update(purpose).digest('hex').slice(0, 16)
}

async function takeOutbox(syscalls: Syscalls, dataDir: string, mounts: OpenFolder, name: string): Promise<Outbox> {
  const folder = openSubfolder(mounts, name, { create: true })
  keepOwner(dataDir, folder.path)
  await Promise.all([flush(mounts.fdPath), flush(dataDir)])
  if (syscalls.tryLock(folder.fd)) return new Outbox(dataDir, folder)
  throw new InvalidInputError(
    'An earlier mount of this volume on this folder is still sending its files. Let it end first.',
  )
}

async function report(
  { onNote, onFailure }: MountParts,
  mounts: OpenFolder,
  outbox: Outbox,
  remote: VolumeClient,
): Promise<void> {
  const { path } = outbox.folder
  await outbox.sweep()
  const unsent = new Set([...(await outbox.records())].map(([id, record]) => record?.path ?? `${id}.json`))
  if (unsent.size === 0) return rmdir(join(mounts.fdPath, basename(path))).then(() => onNote('Unmounted.'))
  if (remote.isVolumeGone) {
    onFailure(
      `${described([...unsent])} did not reach the ring, as the volume has been removed. Copy what you need, and delete ${path}.`,
    )
    return listKept(outbox, onNote)
  }
  onFailure(
    `${described([...unsent])} did not reach the ring. Mount the volume on the same folder again to send them. They are in ${path}.`,
  )
}

async function emptyFolder(path: string): Promise<string> {
  try {
    await mkdir(path, { recursive: true })
    const dir = await realpath(path)
    if (await isMounted(dir)) throw new InvalidInputError(`Something is mounted on ${quote(path)} already.`)
    if ((await readdir(dir)).length === 0) return dir
  } catch (error) {
    throw explained(error, `Cannot mount on ${quote(path)}`)
  }
  throw new InvalidInputError(`${quote(path)} is not empty, and a mount would hide what is in it.`)
}

async function isMounted(dir: string): Promise<boolean> {
  try {
    return (await stat(dir)).dev !== (await stat(dirname(dir))).dev
  } catch (error) {
    return hasCode(error, 'ENOTCONN', 'ENXIO')
  }
}

/** Waits until the volume has every change, unless that cannot happen or the user says not to. */
async function untilSent(
  { dataDir, onNote, onWaiting }: MountParts,
  folder: MountedFolder,
  remote: VolumeClient,
): Promise<void> {
  const startedAt = performance.now()
  let giveUp: AbortSignal | undefined
  while (giveUp?.aborted !== true && performance.now() - startedAt < FLUSH_MS) {
    const { unsent } = folder
    if (unsent.length === 0 || remote.isVolumeGone) return
    giveUp ??= onWaiting(described(unsent))
    const client = await ControlClient.connect(dataDir, giveUp).catch(() => undefined)
    if (client === undefined) return giveUp.aborted ? undefined : onNote('The node has stopped.')
    client.close()
    await sleep(POLL_MS)
  }
}

function described(paths: string[]): string {
  return `${counted(paths.length, 'file')} (${quote(paths[0]!)}${paths.length > 1 ? ', …' : ''})`
}
