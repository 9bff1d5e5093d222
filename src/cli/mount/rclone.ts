import { execFile, spawn, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { hasCode } from '../failure.ts'
import { note } from '../output.ts'

const REMOTE = 'volume'
/** How long rclone gets to unmount and exit before it is killed. */
const EXIT_MS = 10_000

const INSTALL =
  '"mount" needs rclone, and there is none on the PATH. Install it with "sudo apt install rclone fuse3" on Debian or ' +
  'Ubuntu, or from https://rclone.org/install/. On macOS it also needs macFUSE.'

/** It calls success an error, and a folder that is still in use is dealt with here. */
const UNMOUNTING = /: (Unmounted rclone mount$|Failed to unmount: )/

const FLAGS = [
  // Programs can then seek, append and read what they write.
  '--vfs-cache-mode=writes',
  '--vfs-write-back=1s',
  // So that what other nodes write shows soon.
  '--dir-cache-time=5s',
  '--poll-interval=0',
  // A file in the cache is read at the version that it began as, so none is kept once it is closed and stored.
  '--vfs-cache-max-age=1ms',
  '--vfs-cache-poll-interval=1s',
  // The kernel would cut a new version to the size of the last.
  '--attr-timeout=0',
  // What the relay gives as a checksum is a version. The node checks each upload's.
  '--no-checksum',
  '--ignore-checksum',
  '--transfers=16',
  '--log-level=ERROR',
]

export interface MountPlan {
  url: string
  secret: string
  dir: string
  /** Where rclone keeps what it has yet to upload. */
  cacheDir: string
  readOnly: boolean
}

/** One run of `rclone mount`. */
export class Rclone {
  /** It never rejects. */
  readonly exited: Promise<unknown>
  running = true

  static async start(plan: MountPlan): Promise<Rclone> {
    // Other users can see arguments. And a remote that is defined in any other way gets a new cache with each new port.
    const settings = [
      `[${REMOTE}]`,
      'type = webdav',
      'vendor = owncloud',
      'pacer_min_sleep = 1ms',
      `url = ${plan.url}`,
      `bearer_token = ${plan.secret}`,
    ]
    await writeFile(configOf(plan), `${settings.join('\n')}\n`, { mode: 0o600 })
    const places = [`--config=${configOf(plan)}`, `--cache-dir=${plan.cacheDir}`]
    const args = ['mount', `${REMOTE}:`, plan.dir, ...places, ...FLAGS, ...(plan.readOnly ? ['--read-only'] : [])]
    // In a group of its own it does not hear Ctrl-C, at which it would exit with files still to upload.
    const child = spawn('rclone', args, { stdio: ['ignore', 'ignore', 'pipe'], detached: true })
    await once(child, 'spawn').catch(async (error: unknown) => {
      await rm(configOf(plan))
      throw hasCode(error, 'ENOENT') ? new Error(INSTALL) : error
    })
    createInterface(child.stderr).on('line', (line) => {
      if (!UNMOUNTING.test(line)) note(`rclone: ${line}`)
    })
    return new Rclone(child, plan)
  }

  private constructor(
    private readonly child: ChildProcess,
    private readonly plan: MountPlan,
  ) {
    this.exited = new Promise((resolve) => child.once('close', resolve)).then(() => (this.running = false))
  }

  /** It ended in some other way than by being unmounted. */
  get failed(): boolean {
    return !this.running && this.child.exitCode !== 0
  }

  async stop(): Promise<void> {
    const deadline = setTimeout(() => this.child.kill('SIGKILL'), EXIT_MS)
    this.child.kill('SIGTERM')
    await this.exited
    clearTimeout(deadline)
    await rm(configOf(this.plan), { force: true })
  }
}

/** Takes away a mount whose rclone has gone, as it does when a program is still in the folder. */
export async function detach(dir: string): Promise<void> {
  const commands = process.platform === 'linux' ? ['fusermount3', 'fusermount'] : ['umount']
  const flag = process.platform === 'linux' ? '-uz' : '-f'
  for (const command of commands) {
    if (
      await promisify(execFile)(command, [flag, dir]).then(
        () => true,
        () => false,
      )
    )
      return
  }
  note(`warning: The folder is still mounted. Run: ${commands[0]} ${flag} ${JSON.stringify(dir)}`)
}

function configOf({ cacheDir }: MountPlan): string {
  return join(cacheDir, 'rclone.conf')
}
