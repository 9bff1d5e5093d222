import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { mkdir, readdir, realpath, rm, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { InvalidInputError, UnavailableError } from '../../errors.ts'
import { quote } from '../../files/path.ts'
import { newSecret } from '../../http/access.ts'
import { ControlClient } from '../../http/client.ts'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import type { Context } from '../context.ts'
import { explained, hasCode } from '../failure.ts'
import { counted, note, shownName } from '../output.ts'
import { unsentIn } from './cache.ts'
import { detach, Rclone, type MountPlan } from './rclone.ts'
import { Refresher } from './refresher.ts'
import { openRelay } from './relay.ts'

const MOUNT_MS = 30 * SECOND_MS
/** Enough for some tens of gigabytes. What is left after it stays in the cache. */
const FLUSH_MS = 60 * MINUTE_MS
const POLL_MS = 200
/** npm and npx pass each Ctrl-C on twice, so one that comes sooner than this is not a second. */
const ECHO_MS = SECOND_MS

/** Keeps a volume mounted until the command is interrupted or the folder is unmounted. */
export async function mount(context: Context, name: string, given: string): Promise<void> {
  const volume = await context.call('volumeOpen', { params: { volume: name } })
  if (volume.name === undefined)
    throw new InvalidInputError('Give the token a name with "ringstore volume open", and mount that.')
  // A node that runs no gateways should say so before anything is mounted.
  await context.call('gatewayAccess')
  const dir = await emptyFolder(given)
  // The next mount of this volume here finds whatever this one could not upload.
  const mark = createHash('sha256').update(`${volume.id} ${volume.createdAtMs} ${dir}`).digest('hex')
  const cacheDir = join(context.dataDir, 'mounts', mark.slice(0, 16))
  await mkdir(cacheDir, { recursive: true, mode: 0o700 })

  context.stopDeadlineMs += FLUSH_MS + MOUNT_MS
  const secret = newSecret()
  const refresher = new Refresher(dir)
  const relay = await openRelay({ dataDir: context.dataDir, cacheDir, secret, refresher })
  const url = `${relay.url}/${encodeURIComponent(volume.name)}/`
  const plan = { url, secret, dir, cacheDir, readOnly: !volume.writable }
  await runRclone(context, volume.name, plan, refresher).finally(() => relay.close())

  const unsent = await unsentIn(cacheDir)
  if (unsent.length > 0) {
    // An interrupted command's errors are not shown.
    note(
      `error: ${described(unsent)} did not reach the ring. Mount the volume on the same folder again to send them. They are in ${cacheDir}.`,
    )
    process.exitCode = 1
    return
  }
  await rm(cacheDir, { recursive: true, force: true })
  note('Unmounted.')
}

async function runRclone(context: Context, volume: string, plan: MountPlan, refresher: Refresher): Promise<void> {
  const { signal } = context
  const { dir, cacheDir } = plan
  const rclone = await Rclone.start(plan)
  try {
    await untilMounted(rclone, dir, signal)
    void refresher.run(signal)
    await context.result({ volume, path: dir }, [`mounted ${shownName(volume)} on ${shownName(dir)}`])
    await Promise.race([rclone.exited, signal.aborted || once(signal, 'abort')])
    if (rclone.failed && !signal.aborted) {
      note('error: rclone has stopped unasked.')
      process.exitCode = 1
    }
    await flush(context, rclone, cacheDir)
  } finally {
    await rclone.stop()
    if (await isMounted(dir)) await detach(dir)
  }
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

async function untilMounted(rclone: Rclone, dir: string, signal: AbortSignal): Promise<void> {
  for (
    const deadline = performance.now() + MOUNT_MS;
    !(await isMounted(dir));
    await sleep(POLL_MS / 4, undefined, { signal })
  ) {
    if (!rclone.running)
      throw new Error('rclone could not mount the folder. It needs FUSE: the package fuse3, or macFUSE on macOS.')
    if (performance.now() > deadline)
      throw new UnavailableError(`rclone had not mounted the folder after ${MOUNT_MS / 1000} s.`)
  }
}

/** Waits for rclone's uploads, unless they cannot end or the user says not to. */
async function flush({ dataDir }: Context, rclone: Rclone, cacheDir: string): Promise<void> {
  const startedAt = performance.now()
  let patient = true
  const giveUp = (): void => void (patient &&= performance.now() - startedAt < ECHO_MS)
  process.on('SIGINT', giveUp).on('SIGTERM', giveUp)
  for (let round = 0; patient && rclone.running && performance.now() - startedAt < FLUSH_MS; round++) {
    const unsent = await unsentIn(cacheDir)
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
