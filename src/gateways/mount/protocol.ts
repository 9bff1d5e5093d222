import type { VolumeEntry } from '../../index.ts'
import type { Leniency } from '../../web/open-volumes.ts'

// How a mount calls its node. WebDAV has no modes, links or versions, so a mount posts these calls to the same port,
// with the same password. A file's content is the body, and everything else is in one header.

/** Holds a `MountRequest`, as percent-encoded JSON. */
export const MOUNT_HEADER = 'ringstore-mount'

/** The status of an answer when the volume has been removed, whether or not another has its name now. */
export const VOLUME_GONE = 410

export type MountEntry = Omit<VolumeEntry, 'metadata'>

export interface Attributes {
  mode?: number | undefined
  mtimeMs?: number | undefined
}

/** `replaces` is the version that the mount's programs have seen at the path, or `null` for none. */
export interface MountCalls {
  stat(args: { path: string }): MountEntry | null
  /** Gives one line of JSON for each entry. */
  list(args: { path: string }): MountEntry[]
  /** Gives the bytes from `start` to `end`, which is the last. */
  read(args: { path: string; version: string; start: number; end: number }): Uint8Array
  /** Whatever else is at the path becomes a conflict copy. With `aside`, that stays, and this file becomes the copy. */
  write(args: { path: string; replaces: string | null; aside: boolean } & Attributes): { version: string }
  /** Gives `null` if a file at the path has another version by now. */
  amend(args: { path: string; version: string } & Attributes): MountEntry | null
  mkdir(args: { path: string; mode: number }): MountEntry
  symlink(args: { path: string; target: string }): MountEntry
  rename(args: { path: string; to: string; replaces: string | null }): null
  unlink(args: { path: string; replaces: string }): null
  rmdir(args: { path: string }): null
}

export type CallName = keyof MountCalls
export type ArgsOf<Name extends CallName> = Parameters<MountCalls[Name]>[0]
export type AnswerOf<Name extends CallName> = ReturnType<MountCalls[Name]>

/** Which volume a mount shows, and how. */
export interface MountedVolume extends Leniency {
  volume: string
}

/** A name can be given again, so a call also says which volume it stood for. */
export interface MountTarget extends MountedVolume {
  volumeId: string
}

export interface MountRequest<Name extends CallName = CallName> extends MountTarget {
  call: Name
  args: ArgsOf<Name>
}

/** The body of an answer whose status is not 200. `code` is that of a system call. */
export interface MountFailure {
  code: string
  message: string
}
