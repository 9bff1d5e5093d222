import { ENTRIES_LOST, LOSS_UNCOUNTED, type IndexDamage, type Key } from '../engine.ts'
import { SuspendedError, type IndexClient } from './index-client.ts'
import type { Call, FilesInUse, LabelledHead, Rebuilt, Results, Stray, Totals } from './messages.ts'

/**
 * Works out which entry a stray belongs to, if that can be told. The engine cannot read the contents of entries, so
 * whoever opens it supplies this.
 */
export type Identify = (stray: Stray) => Promise<(LabelledHead & { key: Key }) | undefined>

export interface RebuildReport extends Rebuilt {
  /** How many entries the new index has. */
  entries: number
}

export interface RebuildOptions {
  identify?: Identify
  onRebuilt?: (report: RebuildReport) => void
}

interface Held {
  order: number
  call: Call
  send(): void
}

/**
 * Makes calls on the index, and hides its rebuilding from the callers. Once the worker meets damage it refuses every
 * call. Those calls wait here, and are made again in their first order when the new index is ready.
 */
export class RebuildingIndex {
  private readonly client: IndexClient
  private readonly filesInUse: () => FilesInUse
  private readonly options: RebuildOptions
  private readonly counts = { indexRebuilds: 0, lostEntries: 0 }
  /**
   * Which calls must wait. After a rebuild, calls on the node's own values are let through first. The node needs those
   * to tell the ring of a loss, and must do that before it answers that any entry is absent.
   */
  private holding: 'nothing' | 'entries' | 'everything' = 'nothing'
  private held: Held[] = []
  private nextOrder = 0
  private straysLeft = false
  private lossListener: (() => Promise<void>) | undefined

  constructor(client: IndexClient, filesInUse: () => FilesInUse, options: RebuildOptions) {
    this.client = client
    this.filesInUse = filesInUse
    this.options = options
  }

  get totals(): Totals {
    return this.client.totals
  }

  get dead(): boolean {
    return this.client.dead
  }

  get damage(): IndexDamage {
    return { ...this.counts, indexUnrepaired: this.totals.unrepaired || this.straysLeft }
  }

  /** Finishes a rebuild that was made at this start, or that the last run was stopped in. */
  async start(rebuilt: Rebuilt | undefined): Promise<void> {
    const note = (value: Uint8Array): Promise<void> => this.call({ op: 'setMeta', name: LOSS_UNCOUNTED, value })
    const earlierLoss = ((await this.call({ op: 'getMeta', name: LOSS_UNCOUNTED }))?.length ?? 0) > 0
    const mayHaveLost = !earlierLoss && rebuilt?.entriesLost === true
    if (mayHaveLost) await note(Uint8Array.of(1))
    await this.adoptStrays((call) => this.call(call))
    if (rebuilt !== undefined) this.report(rebuilt)
    if (earlierLoss) this.counts.lostEntries ||= 1
    else if (mayHaveLost && this.counts.lostEntries === 0) await note(new Uint8Array(0))
  }

  onLoss(listener: () => Promise<void>): void {
    this.lossListener = listener
  }

  call<C extends Call>(call: C): Promise<Results[C['op']]> {
    return new Promise((resolve, reject) => {
      const held: Held = {
        order: this.nextOrder++,
        call,
        send: () => {
          if (this.holding === 'everything' || (this.holding === 'entries' && !('name' in call)))
            return void this.held.push(held)
          this.client.call(call).then(resolve, (error: unknown) => {
            if (!(error instanceof SuspendedError)) return reject(error)
            this.held.push(held)
            if (this.holding !== 'everything') void this.rebuild()
          })
        },
      }
      held.send()
    })
  }

  close(): Promise<void> {
    return this.client.close()
  }

  private async rebuild(): Promise<void> {
    this.holding = 'everything'
    try {
      const rebuilt = await this.client.call({ op: 'rebuild', inUse: this.filesInUse() })
      await this.adoptStrays((call) => this.client.call(call))
      this.report(rebuilt)
      this.release('entries')
      if (rebuilt.entriesLost) await this.tellOfLoss()
    } catch {
      // The calls are made again, and those that meet the damage fail with its cause.
    }
    this.release('nothing')
  }

  /** Until the listener has finished, the index keeps a note of the loss for the next start. */
  private async tellOfLoss(): Promise<void> {
    if (this.lossListener === undefined) return
    await this.lossListener()
    await this.call({ op: 'setMeta', name: ENTRIES_LOST, value: new Uint8Array(0) })
  }

  private release(holding: 'nothing' | 'entries'): void {
    this.holding = holding
    const held = this.held.sort((a, b) => a.order - b.order)
    this.held = []
    for (const each of held) each.send()
  }

  private async adoptStrays(call: IndexClient['call']): Promise<void> {
    try {
      for (let strays: Stray[]; (strays = await call({ op: 'strays' })).length > 0;) {
        const entries = await Promise.all(strays.map(async (stray) => this.options.identify?.(stray)))
        await Promise.all(
          strays.map(({ id, body }, index) => {
            const entry = entries[index]
            return call({ op: 'adopt', id, entry: entry && { ...entry, body } })
          }),
        )
      }
      this.straysLeft = false
    } catch {
      // They stay in the index for the next start, and the node serves the rest meanwhile.
      this.straysLeft = true
    }
  }

  private report(rebuilt: Rebuilt): void {
    const entries = this.totals.entryCount
    const leastLost = rebuilt.entriesLost && !rebuilt.countIsExact ? 1 : 0
    this.counts.indexRebuilds++
    this.counts.lostEntries += Math.max(leastLost, (rebuilt.entriesBefore ?? 0) - entries)
    this.options.onRebuilt?.({ ...rebuilt, entries })
  }
}
