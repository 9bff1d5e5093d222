// Installs and removes the service of one data folder. The first on a machine is called "ringstore", and the next ones
// "ringstore-2" and so on. A file that this did not write is never changed.

import { chmod, mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { readAccess } from '../../control/access.ts'
import { ControlClient, OtherVersionError } from '../../control/client.ts'
import { InvalidInputError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import { readIfPresent } from '../../private-files.ts'
import { checkOwnerCanRun, MARK_START, markOf, planLaunch, realFolder, type LaunchOptions } from './launch.ts'
import { launchd } from './launchd.ts'
import type { Machine, Scope, ServiceManager } from './machine.ts'
import { systemd } from './systemd.ts'

const NAME = 'ringstore'
/** How long a service's node is given to answer. It answers before it has found its ring. */
const START_WAIT_MS = 30 * SECOND_MS
const POLL_MS = 100

export interface ServiceFile {
  name: string
  scope: Scope
  file: string
}

export interface Installed extends ServiceFile {
  /** `waiting` while a node that was started by hand has the folder, and `silent` if the service's has not answered. */
  state: 'running' | 'waiting' | 'silent'
  /** Of the node that runs on the folder. */
  pid: number | undefined
  logCommand: string
  warnings: string[]
}

/** The file that `install` would write. It changes nothing, and needs no service manager. */
export async function renderService(
  machine: Machine,
  folder: string,
  options: LaunchOptions,
): Promise<ServiceFile & { text: string }> {
  const manager = managerOf(machine, options.scope)
  const launch = await planLaunch(machine, await realFolder(folder), options)
  const name = await nameFor(manager, launch.dataDir)
  return { name, scope: options.scope, file: fileOf(manager, name), text: manager.render(name, launch) }
}

export async function installService(machine: Machine, folder: string, options: LaunchOptions): Promise<Installed> {
  const { scope } = options
  const manager = managerOf(machine, scope)
  checkMayChange(machine, scope)
  const launch = await planLaunch(machine, await realFolder(folder), options)
  const { dataDir } = launch
  await checkNoOtherService(machine, scope, dataDir)
  await manager.check()
  if (scope === 'system') await checkOwnerCanRun(launch, machine)

  const name = await nameFor(manager, dataDir)
  const [file, text] = [fileOf(manager, name), manager.render(name, launch)]
  const earlier = await readIfPresent(file)
  const running = await runningPid(dataDir, machine.signal)
  const isByHand = running !== undefined && (earlier === undefined || running !== (await manager.pidOf(name)))
  if (earlier !== text) {
    await mkdir(manager.folder, { recursive: true })
    await writeFile(`${file}.new`, text, { flush: true })
    // launchd refuses a file that others could change.
    await chmod(`${file}.new`, 0o644)
    await rename(`${file}.new`, file)
  }
  // A service that finds the folder in use fails and is started again, so it takes over once the other node stops.
  const warnings = await manager.enable(name, earlier !== text)
  const pid = isByHand ? running : await awaitNode(dataDir, machine.signal)
  const state = isByHand ? 'waiting' : pid === undefined ? 'silent' : 'running'
  return { name, scope, file, state, pid, logCommand: manager.logCommand(name, dataDir), warnings }
}

/** With no scope it looks in both. Gives `undefined` if the folder has no service. The folder stays as it is. */
export async function uninstallService(
  machine: Machine,
  folder: string,
  only: Scope | undefined,
): Promise<ServiceFile | undefined> {
  const dataDir = await realFolder(folder)
  for (const scope of only === undefined ? (['user', 'system'] as const) : [only]) {
    const manager = managerOf(machine, scope)
    const name = await installedName(manager, dataDir)
    if (name === undefined) continue
    checkMayChange(machine, scope)
    await manager.check()
    await manager.disable(name)
    await rm(fileOf(manager, name))
    await manager.forget(name)
    return { name, scope, file: fileOf(manager, name) }
  }
  return undefined
}

function managerOf(machine: Machine, scope: Scope): ServiceManager {
  if (machine.platform === 'linux') return systemd(machine, scope)
  if (machine.platform === 'darwin') return launchd(machine, scope)
  throw new InvalidInputError(
    'Services are installed on Linux and macOS. Here, have the system run "ringstore start --resume --data DIR".',
  )
}

function checkMayChange({ uid }: Machine, scope: Scope): void {
  if (scope === 'system' && uid !== 0)
    throw new InvalidInputError('Only root can change a system service. Use sudo, and name the folder with --data.')
}

/** Two services on one folder would keep failing on each other's lock. */
async function checkNoOtherService(machine: Machine, scope: Scope, dataDir: string): Promise<void> {
  for (const each of ['user', 'system'] as const) {
    for (const { file, text } of await servicesOf(managerOf(machine, each))) {
      const isOurs = text.includes(markOf(dataDir))
      if (isOurs && each !== scope)
        throw new InvalidInputError(`${dataDir} has a ${each} service. Run "ringstore service uninstall" first.`)
      const words = /^ExecStart=.*/m.exec(text)?.[0].split(/[\s"'=]/) ?? []
      if (!text.includes(MARK_START) && words.includes(dataDir))
        throw new InvalidInputError(`${file} already runs a node on ${dataDir}. Disable and delete that service first.`)
    }
  }
}

function fileOf({ folder, extension }: ServiceManager, name: string): string {
  return join(folder, name + extension)
}

async function servicesOf({
  folder,
  extension,
}: ServiceManager): Promise<{ name: string; file: string; text: string }[]> {
  const names = await readdir(folder).catch(() => [])
  const files = names
    .filter((name) => name.startsWith(NAME) && name.endsWith(extension))
    .map((name) => join(folder, name))
  // One that cannot be read is somebody else's, and still has its name.
  const read = async (file: string): Promise<string> => (await readIfPresent(file).catch(() => '')) ?? ''
  return Promise.all(files.map(async (file) => ({ name: basename(file, extension), file, text: await read(file) })))
}

async function installedName(manager: ServiceManager, dataDir: string): Promise<string | undefined> {
  return (await servicesOf(manager)).find(({ text }) => text.includes(markOf(dataDir)))?.name
}

async function nameFor(manager: ServiceManager, dataDir: string): Promise<string> {
  const taken = new Set((await servicesOf(manager)).map(({ name }) => name))
  let free = NAME
  for (let number = 2; taken.has(free); number++) free = `${NAME}-${number}`
  return (await installedName(manager, dataDir)) ?? free
}

async function runningPid(dataDir: string, signal: AbortSignal): Promise<number | undefined> {
  try {
    const client = await ControlClient.connect(dataDir, signal)
    client.close()
    return client.access.pid
  } catch (error) {
    signal.throwIfAborted()
    return error instanceof OtherVersionError ? (await readAccess(dataDir))?.pid : undefined
  }
}

async function awaitNode(dataDir: string, signal: AbortSignal): Promise<number | undefined> {
  for (const giveUpAt = performance.now() + START_WAIT_MS; performance.now() < giveUpAt;) {
    const pid = await runningPid(dataDir, signal)
    if (pid !== undefined) return pid
    await sleep(POLL_MS, undefined, { signal })
  }
  return undefined
}
