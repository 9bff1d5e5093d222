import { randomUUID } from 'node:crypto'
import PQueue from 'p-queue'
import { messageOf } from '../errors.ts'
import { quote } from '../files/path.ts'
import type { Inode, StoredEntry } from './inode.ts'
import { MAX_UNSENT_FILES, RETRY, SEND_DELAY_MS, SENDS_AT_ONCE } from './limits.ts'
import type { SharedLock } from './locks.ts'
import type { Outbox, OutboxRecord } from './outbox.ts'
import type { UnsentFile, FileSnapshot } from './unsent-file.ts'
import type { VolumeClient } from './volume-client.ts'
import type { Warn } from './warnings.ts'

/**
 * Sends closed files to the volume in two steps: a record in the outbox, which survives a crash, and then the write. A
 * record names a path, and a rename would leave it naming the wrong one. So records are made under the lock on names,
 * and a rename first sends the files that it moves.
 */
export class Sender {
  /** The inodes that have drafts, oldest first. */
  readonly drafted = new Set<Inode>()
  /** Sets this run's records apart from those that an earlier one left. */
  private readonly run = randomUUID()
  private readonly due = new Set<Inode>()
  private readonly underWay = new Map<Inode, AbortController>()
  private readonly slots = new PQueue({ concurrency: SENDS_AT_ONCE })
  private stopped = false

  constructor(
    private readonly remote: VolumeClient,
    private readonly outbox: Outbox,
    private readonly names: SharedLock,
    private readonly warn: Warn,
  ) {}

  get unsent(): Inode[] {
    return [...this.drafted].filter(({ draft, gone }) => gone === undefined && draft!.isUnsent)
  }

  /** Has the draft's snapshot stored soon, and tries until it is. */
  later(inode: Inode): void {
    // The try that follows reports a failure.
    this.record(inode).catch(() => {})
    this.schedule(inode, SEND_DELAY_MS)
  }

  /** Stores the draft's snapshot now. */
  async store(inode: Inode): Promise<void> {
    await this.record(inode)
    await this.sendRecorded(inode)
  }

  /** Keeps programs from running far ahead of the ring. */
  async makeRoom(): Promise<void> {
    if (this.due.size < MAX_UNSENT_FILES) return
    const oldest = this.due.values().next().value!
    await this.store(oldest).catch((error: unknown) => {
      // The failure is another file's. A plain error becomes EIO, so the program does not take the code to be about its
      // own.
      throw new Error(`Too many files wait to be stored, and ${quote(oldest.path)} cannot be. ${messageOf(error)}`)
    })
    // The file is stored, but its timer may be far off. If it stayed first in line, every later program would find
    // nothing to wait for.
    this.due.delete(oldest)
  }

  /** Needs no lock, so it can be called by whoever has the lock on names. */
  async sendRecorded(inode: Inode): Promise<void> {
    const { draft } = inode
    if (draft === undefined) return
    const cancel = new AbortController()
    try {
      await draft.sending.run(() => this.send(inode, draft, cancel))
    } catch (error) {
      if (!cancel.signal.aborted) throw error
      // The file was about to be removed. If that has failed, it still has to be sent.
      await this.sendRecorded(inode)
    }
    this.dropIfDone(inode)
  }

  /** Gives up a file's changes, if `remove` succeeds in taking it from the volume. The caller has the lock on names. */
  async withdraw(inode: Inode, remove: () => Promise<void>): Promise<void> {
    const { draft } = inode
    if (draft === undefined) return remove()
    this.underWay.get(inode)?.abort()
    await draft.sending.run(async () => {
      await this.checkUnconfirmed(inode, draft)
      const { recorded } = draft
      if (recorded === undefined) return remove()
      // The record goes first, or a crash in between would send it over whatever has taken the file's place.
      await this.outbox.remove(this.idOf(inode))
      await remove().catch(async (error: unknown) => {
        await this.putRecord(inode, draft, recorded)
        throw error
      })
      draft.recorded = undefined
      recorded.content.release()
    })
    this.dropIfDone(inode)
  }

  dropIfDone(inode: Inode): void {
    void inode.queue.run(() => {
      const { draft } = inode
      if (draft === undefined || inode.handles > 0 || draft.recorded !== undefined) return
      if (draft.isUnsent && inode.gone === undefined) return
      inode.stored ??= { size: draft.size, mode: draft.mode, mtimeMs: draft.mtimeMs, version: '' }
      inode.draft = undefined
      this.drafted.delete(inode)
      draft.close()
    })
  }

  /**
   * Leaves a record of all that is unsent, for the next mount. A file that a program is still writing may be torn, so
   * it is not to replace anything. The remote has to be closed first.
   */
  async stop(): Promise<void> {
    this.stopped = true
    await this.slots.onIdle()
    const outcomes = await Promise.allSettled(this.unsent.map((inode) => this.slots.add(() => this.keep(inode))))
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
  }

  private async keep(inode: Inode): Promise<void> {
    try {
      await this.record(inode)
      const { draft } = inode
      if (draft?.isChanged !== true) return
      draft.takeSnapshot()
      const record = { ...recordOf(inode, draft, draft.waiting!), replaces: null, aside: true }
      await this.outbox.put(`${this.idOf(inode)}-open`, record)
    } catch (error) {
      throw new Error(`The changes to ${quote(inode.path)} could be neither stored nor kept. ${messageOf(error)}`)
    }
  }

  private async send(inode: Inode, draft: UnsentFile, cancel: AbortController): Promise<void> {
    const snapshot = draft.recorded
    if (snapshot === undefined) return
    this.underWay.set(inode, cancel)
    snapshot.content.retain()
    try {
      await this.checkUnconfirmed(inode, draft)
      const record = recordOf(inode, draft, snapshot)
      const { path, replaces, aside } = record
      const { size, mode, mtimeMs } = snapshot
      const body = (): AsyncIterable<Uint8Array> => this.outbox.contentOf(record, cancel.signal)
      draft.unconfirmed = snapshot
      const { version } = await this.remote.call('write', { path, replaces, aside, mode, mtimeMs }, body)
      noteStored(inode, draft, { size, mode, mtimeMs, version })
      // A later snapshot may have been recorded meanwhile. Its record has to name the new version.
      const later = (): FileSnapshot | undefined => (draft.recorded === snapshot ? undefined : draft.recorded)
      await draft.recording.run(() => this.putRecord(inode, draft, later()))
    } finally {
      this.underWay.delete(inode)
      snapshot.content.release()
    }
  }

  private schedule(inode: Inode, delayMs: number): void {
    if (this.due.has(inode)) return
    this.due.add(inode)
    const attempt = async (): Promise<void> => {
      this.due.delete(inode)
      if (this.stopped) return
      await this.store(inode).catch((error: unknown) => {
        if (this.stopped) return
        this.warn(`${quote(inode.path)} is not stored yet, and will be tried again. ${messageOf(error)}`)
        this.schedule(inode, Math.min(Math.max(RETRY.firstMs, 2 * delayMs), RETRY.longestMs))
      })
    }
    setTimeout(() => void this.slots.add(attempt), delayMs).unref()
  }

  private async record(inode: Inode): Promise<void> {
    const { draft } = inode
    if (draft?.waiting === undefined) return
    await this.names.shared(() =>
      draft.recording.run(async () => {
        const snapshot = draft.waiting
        if (snapshot === undefined || inode.gone !== undefined) return
        await this.putRecord(inode, draft, snapshot)
        if (draft.waiting !== snapshot) return
        draft.waiting = undefined
        snapshot.content.release()
      }),
    )
  }

  /** Makes the inode's record that of a snapshot, or removes it. */
  private async putRecord(inode: Inode, draft: UnsentFile, snapshot: FileSnapshot | undefined): Promise<void> {
    snapshot?.content.retain()
    try {
      if (snapshot === undefined) await this.outbox.remove(this.idOf(inode))
      else await this.outbox.put(this.idOf(inode), recordOf(inode, draft, snapshot))
    } catch (error) {
      snapshot?.content.release()
      throw error
    }
    draft.recorded?.content.release()
    draft.recorded = snapshot
  }

  /**
   * A write whose answer was lost may have been stored all the same. The mount would take that version for another
   * writer's, and keep it when the file is replaced or removed. So it asks the volume, and adopts a version that
   * matches what it sent.
   */
  private async checkUnconfirmed(inode: Inode, draft: UnsentFile): Promise<void> {
    const { unconfirmed } = draft
    if (unconfirmed === undefined) return
    const found = await this.remote.call('stat', { path: inode.path })
    if (
      found?.type !== 'file' ||
      (['size', 'mode', 'mtimeMs'] as const).some((fact) => found[fact] !== unconfirmed[fact])
    )
      return
    noteStored(inode, draft, found)
  }

  private idOf(inode: Inode): string {
    return `${this.run}-${inode.id}`
  }
}

function recordOf({ path }: Inode, { replaces }: UnsentFile, { content, ...facts }: FileSnapshot): OutboxRecord {
  return { path, replaces, aside: false, content: content.name, ...facts }
}

function noteStored(inode: Inode, draft: UnsentFile, stored: StoredEntry): void {
  const nowMs = performance.now()
  inode.stored = stored
  inode.lastSeenVersion = stored.version
  inode.checkedAtMs = nowMs
  inode.changedAtMs = nowMs
  draft.replaces = stored.version
  draft.unconfirmed = undefined
}
