import { closeSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf } from '../errors.ts'
import { quote } from '../files/path.ts'
import { counted } from '../words.ts'
import { openSubfolder, type OpenFolder } from './open-folder.ts'
import { Outbox } from './outbox.ts'
import type { VolumeClient } from './volume-client.ts'
import type { Warn } from './warnings.ts'

interface Messages {
  onNote: (message: string) => void
  warn: Warn
}

/** Sends what an earlier mount left in the outbox. It runs before programs can change anything. */
export async function sendWhatWasLeft(
  outbox: Outbox,
  remote: VolumeClient,
  signal: AbortSignal,
  { onNote, warn }: Messages,
): Promise<void> {
  await outbox.sweep()
  const records = [...(await outbox.records())].flatMap(([id, record]) =>
    record === undefined ? [] : [{ id, record }],
  )
  if (records.length > 0) onNote(`Sending ${counted(records.length, 'file')} that an earlier mount left.`)
  // One path may have both a file that was closed and a later one that was not.
  for (const { id, record } of records.sort((a, b) => Number(a.record.aside) - Number(b.record.aside))) {
    const { path, replaces, aside, mode, mtimeMs } = record
    try {
      await remote.call('write', { path, replaces, aside, mode, mtimeMs }, () => outbox.contentOf(record, signal))
      await outbox.remove(id)
    } catch (error) {
      signal.throwIfAborted()
      warn(`${quote(path)} is not stored yet, and the next mount will try again. ${messageOf(error)}`)
      // By the next mount the path may hold something newer, so the file is then to go beside it as a conflict copy.
      await outbox.put(id, { ...record, replaces: null, aside: true }).catch(() => {})
    }
  }
  await outbox.sweep()
}

/** Says where each file of an outbox is, for when no mount is going to send them. */
export async function listKept(outbox: Outbox, onNote: Messages['onNote']): Promise<void> {
  for (const record of (await outbox.records()).values())
    if (record !== undefined) onNote(`  ${quote(record.path)} is in ${join(outbox.folder.path, record.content)}`)
}

/**
 * Warns of unsent files of an earlier volume that had the same name. That one may have been private and this one
 * public, so they are not sent.
 */
export async function warnOfOtherVolume(
  dataDir: string,
  mounts: OpenFolder,
  name: string,
  { onNote, warn }: Messages,
): Promise<void> {
  const folder = openSubfolder(mounts, name)
  try {
    const outbox = new Outbox(dataDir, folder)
    const { size } = await outbox.records()
    if (size === 0) return
    warn(
      `${counted(size, 'file')} for an earlier volume of this name will not be sent to this one. Copy what you need, and delete ${folder.path}.`,
    )
    await listKept(outbox, onNote)
  } finally {
    closeSync(folder.fd)
  }
}
