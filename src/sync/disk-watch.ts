// What this machine's system tells of changes to files, and of who is making them.

import { readdirSync, readFileSync, readlinkSync, lstatSync, watch } from 'node:fs'
import { sep } from 'node:path'

const ON_LINUX = process.platform === 'linux'
const OWNER_WRITES = 0o200

/** On Linux each folder takes a watch of its own. Node can do that itself, but then watches every file too. */
export const WATCHES_DEEPLY = process.platform === 'darwin' || process.platform === 'win32'

const listeners = new Set<(name: undefined) => void>()
let eventsInTurn = 0
let overflowAt: number | undefined

export function watchFolder(path: string, onChange: (name: string | undefined) => void): () => void {
  const watcher = watch(path, { recursive: WATCHES_DEEPLY, persistent: false }, (_type, name) => {
    onChange(name?.replaceAll(sep, '/'))
    if (ON_LINUX) countEvent()
  })
  watcher.on('error', () => onChange(undefined))
  listeners.add(onChange)
  return () => {
    watcher.close()
    listeners.delete(onChange)
  }
}

/**
 * Linux drops events once its queue is full, and Node does not pass on the notice of that. But it reads the whole queue
 * in one turn of its loop, so a turn with that many events gives it away. Half is taken as the sign, since events for
 * watches that have just been closed are not counted.
 */
function countEvent(): void {
  overflowAt ??= Number(unlessGone(() => readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8')) ?? 16_384) / 2
  if (eventsInTurn++ > 0) return
  setImmediate(() => {
    if (eventsInTurn >= overflowAt!) for (const listener of listeners) listener(undefined)
    eventsInTurn = 0
  })
}

/** Only Linux tells, and only of this user's programs unless the user is root. */
export function openForWriting(folder: string): Set<string> {
  const paths = new Set<string>()
  const prefix = `${folder.replace(/\/$/, '')}/`
  const processes = ON_LINUX ? unlessGone(() => readdirSync('/proc')) : undefined
  for (const id of processes?.filter((name) => /^\d+$/.test(name)) ?? []) {
    for (const descriptor of unlessGone(() => readdirSync(`/proc/${id}/fd`)) ?? []) {
      const link = `/proc/${id}/fd/${descriptor}`
      const path = unlessGone(() => readlinkSync(link))
      // The link's own mode says how the file was opened.
      if (path?.startsWith(prefix) && (unlessGone(() => lstatSync(link).mode) ?? 0) & OWNER_WRITES) paths.add(path)
    }
  }
  return paths
}

export function mountsUnder(folder: string): Set<string> {
  const lines = (ON_LINUX && unlessGone(() => readFileSync('/proc/self/mounts', 'utf8'))) || ''
  // Spaces and the like are written as a backslash and three octal digits.
  const unescaped = (text: string): string =>
    text.replaceAll(/\\([0-7]{3})/g, (_escape, digits: string) => String.fromCharCode(Number.parseInt(digits, 8)))
  const points = lines.split('\n').map((line) => unescaped(line.split(' ')[1] ?? ''))
  return new Set(points.filter((path) => path !== folder && path.startsWith(`${folder.replace(/\/$/, '')}/`)))
}

/** Processes end at any moment, and most are closed to this one. */
function unlessGone<Result>(read: () => Result): Result | undefined {
  try {
    return read()
  } catch {
    return undefined
  }
}
