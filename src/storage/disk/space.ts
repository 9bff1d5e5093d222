import { execFileSync } from 'node:child_process'
import { statfsSync } from 'node:fs'
import { resolve } from 'node:path'
import { STAT_TIMEOUT_MS } from './limits.ts'

/** Nearly every local file system has blocks of this size or less, and counts in them. */
const USUAL_BLOCK_BYTES = 4096

export interface DiskSpace {
  /** What a user other than root may still write. */
  freeBytes: number
  totalBytes: number
}

/** What `stat` has said of each folder. A process has one or two for each of its nodes. */
const askedUnits = new Map<string, number>()

/** The size of the disk that holds a folder, or `undefined` if its file system does not say. */
export function diskSpace(folder: string): DiskSpace | undefined {
  try {
    const stats = statfsSync(folder)
    const unit = unitBytes(stats, folder)
    return stats.blocks > 0 ? { freeBytes: stats.bavail * unit, totalBytes: stats.blocks * unit } : undefined
  } catch {
    return undefined
  }
}

/** A file system that does not say is written to until it refuses. */
export function freeBytes(folder: string): number {
  return diskSpace(folder)?.freeBytes ?? Infinity
}

/**
 * Linux counts blocks in units of `frsize`. `bsize` is only the best size for a write, which on Docker Desktop's shared
 * folders is 256 times as much. Older releases of Node do not give `frsize`, so there the system's `stat` is asked once.
 */
export function unitBytes({ bsize, frsize }: { bsize: number; frsize?: number }, folder: string): number {
  if (frsize !== undefined && frsize > 0) return frsize
  if (process.platform !== 'linux' || bsize <= USUAL_BLOCK_BYTES) return bsize
  const path = resolve(folder)
  if (!askedUnits.has(path)) askedUnits.set(path, askStat(path) || bsize)
  return askedUnits.get(path)!
}

function askStat(path: string): number | undefined {
  try {
    return Number(execFileSync('stat', ['-f', '-c', '%S', path], { stdio: 'pipe', timeout: STAT_TIMEOUT_MS }))
  } catch {
    return undefined
  }
}
