import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { openSync } from 'node:fs'
import { mkdir, readdir, realpath, rmdir, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { InvalidInputError, messageOf } from '../../errors.ts'
import { quote } from '../../files/path.ts'
import { ControlClient } from '../../http/client.ts'
import type { MountedVolume } from '../../http/mount/protocol.ts'
import { SECOND_MS } from '../../limits.ts'
import { keepOwner } from '../../storage/data-folder.ts'
import type { Context } from '../context.ts'
import { explained, hasCode } from '../failure.ts'
import { counted, note, shownName } from '../output.ts'
import { FileSystem } from './file-system.ts'
import { detach, loadSystem, type System } from './fuse/system.ts'
import { sendLeftovers } from './leftovers.ts'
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
  const outbox = await takeOutbox(system, dataDir, folderFor(dataDir, `${name}\n${dir}`))
  const remote = new Remote(dataDir, { ...mounted, volume: name })
  try {
    await adoptRcloneCache(folderFor(dataDir, `${id} ${createdAtMs} ${dir}`), outbox, remote)
    await sendLeftovers(outbox, remote, signal)
    context.stopDeadlineMs += FLUSH_MS
    await serve(context, new FileSystem({ system, remote, outbox, dir, writable, createdAtMs }), name, dir)
  } finally {
    remote.close()
  }
  await report(outbox)
}

async function serve(context: Context, fileSystem: FileSystem, volume: string, dir: string): Promise<void> {
  const { signal } = context
  let isOurs = true
  const unmounted = fileSystem.unmounted.then(() => (isOurs = false))
  try {
    await context.result({ volume, path: dir }, [`mounted ${shownName(volume)} on ${shownName(dir)}`])
    await Promise.race([unmounted, signal.aborted || once(signal, 'abort')])
    await untilSent(context, fileSystem)
  } finally {
    // Once it has been unmounted from outside, the folder may hold someone else's mount.
    await Promise.all([fileSystem.close().catch((error: unknown) => fail(messageOf(error))), isOurs && detach(dir)])
  }
}

function folderFor(dataDir: string, purpose: string): string {
  return join(dataDir, 'mounts', createHash('sha256').update(purpose).digest('hex').slice(0, 16))
}

async function takeOutbox(system: System, dataDir: string, dir: string): Promise<Outbox> {
  await mkdir(dir, { recursive: true, mode: 0o700 })
  keepOwner(dataDir, dir)
  await Promise.all([flush(dirname(dir)), flush(dataDir)])
  if (system.tryLock(openSync(dir, 'r'))) return new Outbox(dataDir, dir)
  throw new InvalidInputError(
    'An earlier mount of this volume on this folder is still sending its files. Let it end first.',
  )
}

async function report(outbox: Outbox): Promise<void> {
  await outbox.sweep()
  const unsent = new Set([...(await outbox.records())].map(([id, record]) => record?.path ?? `${id}.json`))
  if (unsent.size === 0) return rmdir(outbox.dir).then(() => note('Unmounted.'))
  fail(
    `${described([...unsent])} did not reach the ring. Mount the volume on the same folder again to send them. They are in ${outbox.dir}.`,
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
async function untilSent({ dataDir }: Context, fileSystem: FileSystem): Promise<void> {
  const startedAt = performance.now()
  let patient = true
  const giveUp = (): void => void (patient &&= performance.now() - startedAt < ECHO_MS)
  process.on('SIGINT', giveUp).on('SIGTERM', giveUp)
  for (let round = 0; patient && performance.now() - startedAt < FLUSH_MS; round++) {
    const { unsent } = fileSystem
    if (unsent.length === 0) return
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
