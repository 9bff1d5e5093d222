// Works out what a data folder's service runs, and as whom, and refuses one that could not work.

import { createHash } from 'node:crypto'
import { realpath, stat } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { InvalidInputError, messageOf } from '../../errors.ts'
import { SavedFlags } from '../start/saved-flags.ts'
import { runTool, type Launch, type Machine, type Scope } from './machine.ts'

/** Package managers keep these pointing at the present Node, whose own path has its version in it. */
const LASTING_NODE_PATHS = ['/usr/local/bin/node', '/opt/homebrew/bin/node', '/home/linuxbrew/.linuxbrew/bin/node']

export const MARK_START = 'Written by "ringstore service install"'

export interface LaunchOptions {
  scope: Scope
  asRoot?: boolean | undefined
}

/** The one path of a folder, whatever links lead to it. The folder may be gone. */
export async function realFolder(path: string): Promise<string> {
  return realpath(path).catch(async () => join(await realFolder(dirname(path)), basename(path)))
}

/** A hash, since a comment cannot hold every path. */
export function markOf(dataDir: string): string {
  const hash = createHash('sha256').update(dataDir).digest('hex').slice(0, 16)
  return `${MARK_START} for the data folder with the hash ${hash}.`
}

export async function planLaunch(machine: Machine, dataDir: string, { scope, asRoot }: LaunchOptions): Promise<Launch> {
  const script = fileURLToPath(new URL('../bin.js', import.meta.url))
  const command: Launch['command'] = [await lastingNodePath(), script, 'start', '--resume', '--data', dataDir]
  const unfit = command.find((word) => /\p{Cc}/u.test(word))
  if (unfit !== undefined)
    throw new InvalidInputError(
      `A service cannot use ${JSON.stringify(unfit)}, which has a control character. Rename it.`,
    )
  if (script.includes('/_npx/'))
    throw new InvalidInputError(
      "This ringstore is in npx's cache, which npm may clear. Install it with npm, and run that.",
    )

  if (!(await SavedFlags.load(dataDir, [])).hasRing)
    throw new InvalidInputError(
      `${dataDir} belongs to no ring, and a service never founds one. Run "ringstore start" on it once, with --join ` +
        'if there is a ring already. If the node has another folder, as it has under sudo, name that with --data.',
    )
  const { uid } = await stat(dataDir)
  if (uid === 0 && asRoot !== true)
    throw new InvalidInputError(
      `${dataDir} belongs to root, so the node would run as root. Give the folder to another user with "chown -R", or add --as-root.`,
    )
  if (scope === 'user' && uid !== machine.uid)
    throw new InvalidInputError(`${dataDir} belongs to another user. Run this as that user, or with sudo and --system.`)
  const user = scope === 'system' ? await nameOf(uid, dataDir, machine) : undefined
  return { dataDir, command, user, mark: markOf(dataDir) }
}

/** Root's own Node, as from nvm, is usually closed to the user that the service runs as. Only root can try that out. */
export async function checkOwnerCanRun({ dataDir, command, user }: Launch, { signal }: Machine): Promise<void> {
  const { uid, gid } = await stat(dataDir)
  const [node, script] = command
  try {
    await runTool(node, [script!, '--version'], { uid, gid, cwd: '/', env: {}, signal })
  } catch (error) {
    throw new InvalidInputError(
      `The folder's owner, ${user}, cannot run this ringstore. Install it and Node where all users can read them. ${messageOf(error)}`,
    )
  }
}

async function lastingNodePath(): Promise<string> {
  for (const path of LASTING_NODE_PATHS) if ((await realpath(path).catch(() => '')) === process.execPath) return path
  return process.execPath
}

async function nameOf(uid: number, dataDir: string, { signal }: Machine): Promise<string> {
  return runTool('id', ['-nu', `${uid}`], { signal }).catch((cause: unknown) => {
    const advice = 'Give the folder to one of them with "chown -R".'
    throw new InvalidInputError(`${dataDir} belongs to ${uid}, which is none of this machine's users. ${advice}`, {
      cause,
    })
  })
}
