import type { DHash } from '../dhash/dhash.ts'
import { Replicator, type ReplicatorInit } from '../dhash/host/replicator.ts'
import type { Parts } from '../dhash/parts.ts'
import { Reclaimer } from './reclaimer.ts'
import { Trash } from './trash.ts'

export interface HostStorageInit extends Omit<ReplicatorInit, 'refuse' | 'onFull'> {
  parts: Parts
  /** For reading pins, as any client would. */
  dhash: DHash
}

/**
 * A member's two jobs on its disk: the replicator keeps the copies where they belong, and the reclaimer frees those
 * that no pin needs. They share the trash, or the one would fetch again what the other has just freed.
 * Real nodes and the simulator both build them here.
 */
export class HostStorage {
  readonly replicator: Replicator
  readonly reclaimer: Reclaimer
  private readonly trash: Trash
  private readonly stopping: AbortSignal

  constructor({ parts, dhash, trashMs, ...init }: HostStorageInit) {
    const trash = new Trash(init.engine)
    this.trash = trash
    this.stopping = parts.stopping
    this.replicator = new Replicator(parts, {
      ...init,
      trashMs,
      refuse: trash,
      onFull: () => this.reclaimer.makeRoom(),
    })
    this.reclaimer = new Reclaimer({
      dhash,
      trash,
      trashMs,
      engine: init.engine,
      holdings: this.replicator.holdings,
      onRevived: () => this.replicator.reconsider(),
    })
  }

  /** Call it once the host has joined. */
  async start(): Promise<void> {
    await this.trash.load()
    if (this.stopping.aborted) return
    this.replicator.start()
    this.reclaimer.start()
  }

  stop(): void {
    this.reclaimer.stop()
    this.replicator.stop()
  }
}
