import type { AccessLog } from '../access/log/access-log.ts'
import { readStatement, type Statement } from '../access/log/statement.ts'
import { SavedStatements } from '../access/pb/authority.ts'
import type { MetaStore } from '../storage/engine.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import { pageLength } from './log-methods.ts'

/**
 * The first page has the ring's claim, and in most rings all the rest. It is among the values that a store keeps a
 * spare copy of. The others are too large for that, and can be fetched again from any member.
 */
function pageName(index: number): string {
  return index === 0 ? 'access-log' : `log/${index}`
}

export async function eraseLog(store: MetaStore): Promise<void> {
  for (let index = 0; ((await store.getMeta(pageName(index)))?.length ?? 0) > 0; index++)
    await store.setMeta(pageName(index), new Uint8Array(0))
}

/** A member's access log on its disk. Statements are only ever added, so only the last page is written again. */
export class LogStore {
  private readonly queue = new KeyedQueue()
  private pageIndex = 0
  /** The statements of the last page, and any that have yet to be saved. */
  private tail: Statement[] = []
  private savedOfTail = 0

  constructor(
    private readonly log: AccessLog,
    private readonly store: MetaStore,
  ) {}

  /** Call it once, before anything is added to the log. */
  async load(): Promise<void> {
    const seenAtMs = new Map<Statement, number>()
    for (let index = 0, bytes; (bytes = await this.store.getMeta(pageName(index))) && bytes.length > 0; index++) {
      const page = SavedStatements.decode(bytes)
      this.pageIndex = index
      this.tail = page.statements.map(readStatement)
      for (const [at, statement] of this.tail.entries()) seenAtMs.set(statement, page.seenAtMs[at]!)
    }
    this.savedOfTail = this.tail.length
    this.log.add([...seenAtMs.keys()], { saved: true, seenAtMs: (statement) => seenAtMs.get(statement)! })
    this.log.onChange((added) => (this.tail = this.tail.concat(added)))
  }

  /** Resolves once all that is in the log is flushed. What fails to be saved goes with the next call. */
  save(): Promise<void> {
    return this.queue.run('', async () => {
      while (this.savedOfTail < this.tail.length) {
        const page = this.tail.slice(0, pageLength(this.tail, 0))
        if (page.length > this.savedOfTail) {
          const statements = page.map(({ bytes }) => bytes)
          const seenAtMs = page.map((statement) => this.log.seenAtMs(statement))
          await this.store.setMeta(pageName(this.pageIndex), SavedStatements.encode({ statements, seenAtMs }))
          this.savedOfTail = page.length
        } else {
          this.pageIndex++
          this.tail = this.tail.slice(page.length)
          this.savedOfTail = 0
        }
      }
    })
  }
}
