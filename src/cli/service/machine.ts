// The machine that a service is installed on, and what its service manager has to be able to do.

import { execFile, type ExecFileOptions } from 'node:child_process'
import { homedir } from 'node:os'
import { isAbsolute, join } from 'node:path'
import { SECOND_MS } from '../../limits.ts'
import { systemReason } from '../../system-errors.ts'

/** systemd itself waits 90 s for a service to stop. */
const TOOL_TIMEOUT_MS = 120 * SECOND_MS

/** A user's service runs in that user's session, and the system's from boot. */
export type Scope = 'user' | 'system'

/** What a service runs. Every path is absolute. */
export interface Launch {
  dataDir: string
  /** The program, and its arguments. */
  command: [string, ...string[]]
  /** The name of the data folder's owner. Only a system service needs it. */
  user: string | undefined
  /** A line for the file's comment, by which the service of a data folder is found again. */
  mark: string
}

export interface ServiceManager {
  /** Where the files of its services go. */
  folder: string
  extension: string
  render(name: string, launch: Launch): string
  /** Fails if it cannot be used here. */
  check(): Promise<void>
  /** Has the service run from now on. `restart` is for one whose file has changed. Returns any warnings. */
  enable(name: string, restart: boolean): Promise<string[]>
  /** Stops the service, and keeps it from starting again. */
  disable(name: string): Promise<void>
  /** Call it once the file is gone. */
  forget(name: string): Promise<void>
  /** The process id of the service's node, if it runs. */
  pidOf(name: string): Promise<number | undefined>
  /** What to type to see the node's log. */
  logCommand(name: string, dataDir: string): string
}

export interface Machine {
  platform: NodeJS.Platform
  uid: number
  home: string
  configHome: string
  /** Where `etc` and `Library` are. */
  root: string
  signal: AbortSignal
}

export function thisMachine(signal: AbortSignal): Machine {
  const { XDG_CONFIG_HOME = '' } = process.env
  const configHome = isAbsolute(XDG_CONFIG_HOME) ? XDG_CONFIG_HOME : join(homedir(), '.config')
  return { platform: process.platform, uid: process.getuid?.() ?? -1, home: homedir(), configHome, root: '/', signal }
}

/** Runs a program with no shell, and gives what it printed. */
export function runTool(
  program: string,
  args: string[],
  options: Pick<ExecFileOptions, 'signal' | 'uid' | 'gid' | 'cwd' | 'env'>,
): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, args, { ...options, timeout: TOOL_TIMEOUT_MS, encoding: 'utf8' }, (error, stdout, stderr) => {
      if (error === null) return resolve(stdout.trim())
      const reason = stderr.replace(/\s+/g, ' ').trim() || systemReason(error).trim()
      reject(new Error(`"${[program, ...args].join(' ')}" failed: ${reason.replace(/\.$/, '')}.`))
    })
  })
}
