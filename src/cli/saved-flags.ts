import { join } from 'node:path'
import { InvalidInputError } from '../errors.ts'
import { isLoopback, readIfPresent, writePrivateJson } from '../http/access.ts'
import type { HttpAddress } from './arguments.ts'

/** The flags of `start` that the library does not remember for itself. */
export interface SavedFlags {
  bootstrap?: string[]
  listen?: string[]
  announce?: string[]
  lan?: boolean
  stun?: string[]
  /** Paths, which are read at each start. */
  tlsCert?: string
  tlsKey?: string
  http?: HttpAddress
  repairDelayMs?: number
  trashMs?: number
  capacityBytes?: number
  bandwidthBytesPerSecond?: number
  /** The port that the control API last had, to be tried first when any free port will do. */
  lastHttpPort?: number
}

const FLAGS_FILE = 'flags.json'

const isText = (value: unknown): boolean => typeof value === 'string'
const isTextList = (value: unknown): boolean => Array.isArray(value) && value.every(isText)
const isDuration = (value: unknown): boolean => Number.isSafeInteger(value) && Number(value) > 0
const isPort = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= 0 && Number(value) <= 65_535

const CHECKS: Record<keyof SavedFlags, (value: unknown) => boolean> = {
  bootstrap: isTextList,
  listen: isTextList,
  announce: isTextList,
  lan: (value) => typeof value === 'boolean',
  stun: isTextList,
  tlsCert: isText,
  tlsKey: isText,
  http(value) {
    const { host, port } = Object(value) as Record<string, unknown>
    return typeof host === 'string' && (host === '::1' || isLoopback(host)) && isPort(port)
  },
  repairDelayMs: isDuration,
  trashMs: isDuration,
  capacityBytes: Number.isFinite,
  bandwidthBytesPerSecond: Number.isFinite,
  lastHttpPort: isPort,
}

export async function loadFlags(dataDir: string): Promise<SavedFlags> {
  const path = join(dataDir, FLAGS_FILE)
  const text = await readIfPresent(path)
  if (text === undefined) return {}
  const damaged = (fault: string): Error =>
    new InvalidInputError(`${path} is damaged: ${fault}. Mend it, or delete it and give "start" its flags again.`)

  let flags: Record<string, unknown>
  try {
    flags = Object(JSON.parse(text)) as Record<string, unknown>
  } catch {
    throw damaged('it is not JSON')
  }
  for (const [name, isValid] of Object.entries(CHECKS)) {
    if (flags[name] !== undefined && !isValid(flags[name])) throw damaged(`"${name}" is not valid`)
  }
  return flags
}

export async function saveFlags(dataDir: string, flags: SavedFlags): Promise<void> {
  await writePrivateJson(join(dataDir, FLAGS_FILE), flags)
}
