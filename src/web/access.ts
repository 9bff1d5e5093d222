import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto'
import { readFile, rename, rm, writeFile } from 'node:fs/promises'
import type { IncomingMessage } from 'node:http'
import { isIPv4 } from 'node:net'
import { dirname, join } from 'node:path'
import { NotAuthorizedError } from '../errors.ts'
import { keepOwner, syncFolder } from '../storage/data-folder.ts'

/** How to reach the node that runs on a data folder. The token is new at every start. */
export interface ControlAccess {
  url: string
  token: string
  pid: number
}

export const API_PREFIX = '/api/v1/'
export const HELLO_ROUTE = 'hello'
export const PROOF_HEADER = 'ringstore-proof'
export const VERSION_HEADER = 'ringstore-control'
/** Raised whenever a route's request or result changes, since a node goes on running while its program is replaced. */
export const CONTROL_VERSION = '2'

const CONTROL_FILE = 'control.json'

export function newSecret(): string {
  return randomBytes(32).toString('base64url')
}

/** Replaces a file of the data folder in one step that survives a power cut. Only the folder's user can read it. */
export async function writePrivate(path: string, text: string): Promise<void> {
  const draft = `${path}.new`
  await rm(draft, { force: true })
  await writeFile(draft, text, { mode: 0o600, flag: 'wx', flush: true })
  keepOwner(dirname(path), draft)
  await rename(draft, path)
  await syncFolder(dirname(path))
}

export function writePrivateJson(path: string, value: unknown): Promise<void> {
  return writePrivate(path, `${JSON.stringify(value, null, 2)}\n`)
}

/** A file's text, or `undefined` if there is no such file. */
export async function readIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, 'utf8')
  } catch (error) {
    if (error instanceof Error && 'code' in error && (error.code === 'ENOENT' || error.code === 'ENOTDIR'))
      return undefined
    throw error
  }
}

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

/**
 * Shows that the server knows the token, without giving it away. It covers the two ends of the connection,
 * so that a stranger cannot get it from the real node and pass it on.
 */
export function proofOf(token: string, challenge: string, ends: Array<string | number | undefined>): string {
  return createHmac('sha256', token)
    .update(JSON.stringify([challenge, ...ends]))
    .digest('base64url')
}

export function secretsMatch(given: unknown, expected: string): boolean {
  if (typeof given !== 'string') return false
  const [a, b] = [Buffer.from(given), Buffer.from(expected)]
  return a.length === b.length && timingSafeEqual(a, b)
}

/** Takes a host as a URL has it, with brackets round an IPv6 address. */
export function isLoopback(hostname: string): boolean {
  return hostname === 'localhost' || hostname === '[::1]' || (isIPv4(hostname) && hostname.startsWith('127.'))
}

/** A page cannot leave out `Origin` from a POST, nor choose `Host` when it has pointed its own name at loopback. */
export function refuseWebPages({ headers }: IncomingMessage): void {
  if (headers.origin !== undefined || !isLoopback(URL.parse(`http://${headers.host}`)?.hostname ?? '')) {
    throw new NotAuthorizedError('Web pages cannot use the control API, and it answers only to a loopback address.')
  }
}

export function requireToken({ headers }: IncomingMessage, token: string): void {
  if (!secretsMatch(headers.authorization, `Bearer ${token}`)) {
    throw new NotAuthorizedError(`The control API needs the token from ${CONTROL_FILE} in the node's data folder.`)
  }
}
