import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { mkdir, readdir, realpath, rmdir, stat } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { InvalidInputError, messageOf } from '../errors.ts'
import { quote } from '../files/path.ts'
import { ControlClient } from '../control/client.ts'
import type { MountedVolume } from '../gateways/mount/protocol.ts'
import { SECOND_MS } from '../limits.ts'
import { keepOwner } from '../storage/data-folder.ts'
import { counted } from '../words.ts'
import type { Context } from '../cli/context.ts'
import { explained, hasCode } from '../cli/failure.ts'
import { note, shownName } from '../cli/output.ts'
import { FileSystem } from './file-system.ts'
import { detach, loadSystem, type System } from './fuse/system.ts'
import { holdFolder, holdWithin, type HeldFolder } from './held.ts'
import { listKept, sendLeftovers, tellOfStranded } from './leftovers.ts'
import { FLUSH_MS } from './limits.ts'
import { flush, Outbox } from './outbox.ts'
import { adoptRcloneCache } from './rclone-cache.ts'
import { Remote } from './remote.ts'

const POLL_MS = 200
/** npm and npx pass each Ctrl-C on twice, so one that comes sooner than this is not a second. */
const ECHO_MS = SECOND_MS

/** Keeps a volume mounted until the command is interrupted or the folder is unmounted. */
export async function mount(context: Context, mounted: MountedVolume, given: string): Promise<void> {
  const { dataDir, signal } = context
  const system = await loadSystem()
  const { id, name, writable, createdAtMs } = await context.call('volumeOpen', { params: { ...mounted } })
  if (name === undefined)
    throw new InvalidInputError('Give the token a name with "ringstore volume open", and mount that.')
  // A node that runs no gateways should say so before anything is mounted.
  await context.call('gatewayAccess')
  const dir = await emptyFolder(given)

  if (mounted.allowStale === true)
    note('warning: While hosts are out of reach, the mount may show old files and miss new ones.')
  else if (mounted.minCopies !== undefined)
    note(
      'warning: While hosts are out of reach, the mount takes writes, and may miss a name that only those hosts have.',
    )

  // The next mount of this volume here finds whatever this one could not send.
  const mounts = holdWithin(holdFolder(dataDir), 'mounts', { create: true })
  const place = markOf(`${name}\n${dir}`)
  const outboxName = `${place}-${markOf(id)}`
  const outbox = await takeOutbox(system, dataDir, mounts, outboxName)
  const remote = new Remote(dataDir, { ...mounted, volume: name, volumeId: id })
  try {
    for (const other of await readdir(mounts.held))
      if (other.startsWith(place) && other !== outboxName) await tellOfStranded(dataDir, mounts, other)
    await adoptRcloneCache(mounts, markOf(`${id} ${createdAtMs} ${dir}`), outbox, remote)
    await sendLeftovers(outbox, remote, signal)
    context.stopDeadlineMs += FLUSH_MS
    await serve(context, new FileSystem({ system, remote, outbox, dir, writable, createdAtMs }), remote, name, dir)
  } finally {
    remote.close()
  }
  await report(mounts, outbox, remote)
}

async function serve(
  context: Context,
  fileSystem: FileSystem,
  remote: Remote,
  volume: string,
  dir: string,
): Promise<void> {
  const { signal } = context
  let isOurs = true
  const unmounted = fileSystem.unmounted.then(() => (isOurs = false))
  try {
    await context.result({ volume, path: dir }, [`mounted ${shownName(volume)} on ${shownName(dir)}`])
    await Promise.race([unmounted, signal.aborted || once(signal, 'abort')])
    await untilSent(context, fileSystem, remote)
  } finally {
    // Once it has been unmounted from outside, the folder may hold someone else's mount.
    await Promise.all([fileSystem.close().catch((error: unknown) => fail(messageOf(error))), isOurs && detach(dir)])
  }
}

function markOf(purpose: string): string {
  return createHash('sha256').update(purpose).digest('hex').slice(0, 16)
}

async function takeOutbox(system: System, dataDir: string, mounts: HeldFolder, name: string): Promise<Outbox> {
  const folder = holdWithin(mounts, name, { create: true })
  keepOwner(dataDir, folder.path)
  await Promise.all([flush(mounts.held), flush(dataDir)])
  if (system.tryLock(folder.fd)) return new Outbox(dataDir, folder)
  throw new InvalidInputError(
    'An earlier mount of this volume on this folder is still sending its files. Let it end first.',
  )
}

async function report(mounts: HeldFolder, outbox: Outbox, remote: Remote): Promise<void> {
  const { path } = outbox.folder
  await outbox.sweep()
  const unsent = new Set([...(await outbox.records())].map(([id, record]) => record?.path ?? `${id}.json`))
  if (unsent.size === 0) return rmdir(join(mounts.held, basename(path))).then(() => note('Unmounted.'))
  if (remote.isVolumeGone) {
    fail(
      `${described([...unsent])} did not reach the ring, as the volume has been removed. Copy what you need, and delete ${path}.`,
    )
    return listKept(outbox)
  }
  fail(
    `${described([...unsent])} did not reach the ring. Mount the volume on the same folder again to send them. They are in ${path}.`,
  )
}

/** An error that is thrown is not shown once the command has been interrupted. */
function fail(message: string): void {
  note(`error: ${message}`)
  process.exitCode = 1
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
async function untilSent({ dataDir }: Context, fileSystem: FileSystem, remote: Remote): Promise<void> {
  const startedAt = performance.now()
  let patient = true
  const giveUp = (): void => void (patient &&= performance.now() - startedAt < ECHO_MS)
  process.on('SIGINT', giveUp).on('SIGTERM', giveUp)
  for (let round = 0; patient && performance.now() - startedAt < FLUSH_MS; round++) {
    const { unsent } = fileSystem
    if (unsent.length === 0 || remote.isVolumeGone) return
    if (round === 0) note(`Waiting for ${described(unsent)} to be closed and stored. Ctrl-C again stops at once.`)
    const client = await ControlClient.connect(dataDir, new AbortController().signal).catch(() => undefined)
    if (client === undefined) return note('The node has stopped.')
    client.close()
    await sleep(POLL_MS)
  }
}

function described(paths: string[]): string {
  return `${counted(paths.length, 'file')} (${quote(paths[0]!)}${paths.length > 1 ? ', …' : ''})`
}
