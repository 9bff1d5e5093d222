// What the users of the `transactions` scenario do with one table: they move money between accounts, look at the
// balances, and leave notes by ordinary writes.

import { InvalidInputError, messageOf, NotFoundError, OutcomeUnknownError } from '../../errors.ts'
import { NotAuthorizedError, QuotaExceededError, UnavailableError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import type { Table, Transaction } from '../../tables/api.ts'
import type { Facts } from '../stack/facts.ts'
import type { SharedSpace, User } from '../stack/user.ts'
import type { World } from '../world.ts'
import { LAST_RUN, SerialOrder, type Call, type Rows } from './serial-order.ts'

/** Short, so that a table is collected many times, and what a fault holds up for a minute has left the trash. */
export const GRACE_MS = 8 * SECOND_MS
const ACCOUNTS = 6
/** It spreads the accounts over several chunks, so that half of a transfer could go missing. */
const PADDED_BYTES = 7000
const NOTE = 'note '

/** Ends a transaction in which an account would be overdrawn. */
class Overdrawn extends Error {
  constructor(readonly read: Rows) {
    super('The account would be overdrawn.')
  }
}

interface Outcome {
  read: Rows
  written?: Rows
  notes: string[]
}

export interface BankContext {
  world: World
  facts: Facts
  space: SharedSpace
  counts: Record<'commits' | 'reads' | 'unavailable' | 'unknown', number>
}

export class BankWork {
  readonly order = new SerialOrder((message) => this.violate(message))
  /** The notes that have been acknowledged, and not as degraded. */
  private readonly notes: string[] = []
  private calls = 0

  constructor(
    private readonly context: BankContext,
    readonly name: string,
    /** Collection costs more to simulate than all the rest, so only some tables have it. */
    private readonly isCollected: boolean,
  ) {}

  /** It never fails, and never ends if the user's machine stops first. */
  async use(user: User): Promise<void> {
    const action = this.context.world.timeline.random()
    await (action < 0.15 ? this.leaveNote(user) : this.transact(user, action < 0.75)).catch((error: unknown) =>
      this.checkError(user, error),
    )
  }

  /** Fails unless the transaction is answered. */
  async transact(user: User, transfers: boolean): Promise<void> {
    const { world, counts } = this.context
    const table = await this.open(user)
    const call = this.order.begin(`${this.name}#${++this.calls}`)
    const notesBefore = [...this.notes]
    const thinkingMs = world.timeline.random() < 0.1 ? world.timeline.between(0, 4 * SECOND_MS) : 0
    world.note(`  ${user.name} begins ${call.name}`)
    let calling = table.transaction(async (tx) => {
      const outcome = await this.run(tx, call, transfers)
      if (thinkingMs > 0) await user.wait(thinkingMs)
      return outcome
    })
    for (;;) {
      try {
        const { read, written, notes } = await calling
        world.note(`  ${call.name} has read ${read[LAST_RUN]}${written ? `, and is ${written[LAST_RUN]}` : ''}`)
        counts[written === undefined ? 'reads' : 'commits']++
        const missed = notesBefore.find((note) => !notes.includes(note))
        if (missed !== undefined)
          this.violate(`${call.name} has missed ${missed}, which was acknowledged before it began`)
        return this.order.end(call, read, written)
      } catch (error) {
        if (error instanceof Overdrawn) return this.order.end(call, error.read, undefined)
        if (!(error instanceof OutcomeUnknownError)) {
          this.order.refuse(call)
          throw error
        }
        counts.unknown++
        world.note(`  ${call.name}: ${error.message}`)
        if (world.timeline.random() < 0.3) return
        await user.wait(world.timeline.between(0, 20 * SECOND_MS))
        calling = error.retry() as Promise<Outcome>
      }
    }
  }

  private async run(tx: Transaction<string>, call: Call, transfers: boolean): Promise<Outcome> {
    const { timeline } = this.context.world
    const [read, notes] = [{} as Rows, [] as string[]]
    for await (const { key, values } of tx.range()) {
      if (key.startsWith(NOTE)) notes.push(key)
      else read[key] = values.map((value) => value.trim()).join(' and ')
    }
    if (!transfers) return { read, notes }
    const [from, to] = [timeline.between(1, ACCOUNTS), timeline.between(1, ACCOUNTS)].map((index) => `account ${index}`)
    const balanceOf = (account: string): number => Number(read[account] ?? 100)
    const amount = timeline.between(1, 60)
    if (from === to || balanceOf(from!) < amount) throw new Overdrawn(read)
    const changes = { [from!]: `${balanceOf(from!) - amount}`, [to!]: `${balanceOf(to!) + amount}` }
    const written = this.order.write(call, read, changes)
    for (const [key, value] of Object.entries(written)) tx.put(key, value.padEnd(this.isCollected ? PADDED_BYTES : 0))
    return { read, written, notes }
  }

  private async leaveNote(user: User): Promise<void> {
    const note = `${NOTE}${++this.calls}`
    const { degraded } = await (await this.open(user)).put(note, '')
    this.context.world.note(`  ${user.name} has left ${note} in ${this.name}${degraded ? ', degraded' : ''}`)
    if (!degraded) this.notes.push(note)
  }

  private open(user: User): Promise<Table<string>> {
    return user.handle(this.name, async () =>
      (await user.space(this.context.space)).tables.open(this.name, {
        codec: 'text',
        graceMs: this.isCollected ? GRACE_MS : undefined,
      }),
    )
  }

  /** Nothing can be promised of a table once a fault has destroyed the only copy of something. */
  private violate(message: string): void {
    const { world, facts } = this.context
    if (facts.destroyedAt.size === 0) world.violate(message)
  }

  private checkError(user: User, error: unknown): void {
    const { world, facts, counts } = this.context
    world.note(`  ${user.name} is refused at ${this.name}: ${messageOf(error)}`)
    counts.unavailable++
    const isExcused =
      error instanceof UnavailableError ||
      (error instanceof QuotaExceededError && facts.diskWasFull) ||
      (error instanceof InvalidInputError && /clock/.test(error.message) && facts.clockJumped) ||
      // A function cannot end while its machine sleeps.
      (error instanceof InvalidInputError && /function may take/.test(error.message) && user.machine.hasPaused) ||
      (error instanceof NotAuthorizedError && user.machine.loyalty !== 'honest') ||
      (error instanceof NotFoundError && (facts.destroyedAt.size > 0 || facts.wrongClocksAgreed))
    if (!isExcused)
      world.violate(`${user.name} got the error: ${error instanceof Error ? error.stack : messageOf(error)}`)
  }
}
