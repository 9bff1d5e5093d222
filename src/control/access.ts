// control.json, the file in the data folder from which a command learns where its node listens.

import { rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { readIfPresent, writePrivateJson } from '../private-files.ts'
import { isLoopback } from '../web/loopback.ts'

/** How to reach the node that runs on a data folder. The token is new at every start. */
export interface ControlAccess {
  url: string
  token: string
  pid: number
}

export const CONTROL_FILE = 'control.json'

/** Only the process that holds the data folder may call this. */
export async function publishAccess(dataDir: string, access: ControlAccess): Promise<void> {
  const path = join(dataDir, CONTROL_FILE)
  try {
    await writePrivateJson(path, access)
  } catch (error) {
    const stale = (error as NodeJS.ErrnoException).code === 'ENOSPC' ? await readIfPresent(path) : undefined
    if (stale === undefined) throw error
    // A node that died on a full disk has to start again, and writing over the file that it left takes no room.
    await writeFile(path, JSON.stringify(access).padEnd(stale.length), { flag: 'r+' })
  }
}

export async function withdrawAccess(dataDir: string, { token }: ControlAccess): Promise<void> {
  if ((await readAccess(dataDir))?.token === token) await rm(join(dataDir, CONTROL_FILE), { force: true })
}

/** What the last node on this folder left. It may have died since. A damaged file is as good as none. */
export async function readAccess(dataDir: string): Promise<ControlAccess | undefined> {
  const text = await readIfPresent(join(dataDir, CONTROL_FILE))
  try {
    const { url, token, pid } = JSON.parse(text ?? '') as ControlAccess
    return isLoopback(new URL(url).hostname) && typeof token === 'string' ? { url, token, pid } : undefined
  } catch {
    return undefined
  }
}
