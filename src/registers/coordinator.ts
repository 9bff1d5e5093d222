// Serves the nodes that run transactions. They all turn to the first live host after the table's id, which gives them
// turns, proposes their roots to the register's group, and publishes what is chosen. Any member can do that, and it is
// only slower if two do at once.

import QuickLRU from 'quick-lru'
import { equals } from 'uint8arrays/equals'
import { BLOCK } from '../blocks/kind.ts'
import type { DHash } from '../dhash/dhash.ts'
import { keyOf } from '../dhash/entry.ts'
import type { Holdings } from '../dhash/host/holdings.ts'
import type { Policy } from '../dhash/host/policy.ts'
import type { PutRequest } from '../dhash/pb/dhash.ts'
import { InvalidInputError, messageOf, TooLargeError, UnavailableError } from '../errors.ts'
import type { Caller } from '../net/rpc.ts'
import { AREAS, recordId, recordKey } from '../records/kind.ts'
import { toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import type { Directory } from './directory.ts'
import type { Group } from './group.ts'
import { unlessLate } from './in-time.ts'
import {
  MAX_ROOT_BYTES,
  REMEMBERED_REGISTERS,
  STAMP_BYTES,
  TRUSTED_VALUE_MS,
  TURN_LEASE_MS,
  TURN_POLL_MS,
} from './limits.ts'
import { OUTCOME, SWAP, TURN } from './methods.ts'
import { TableValue, type SwapReply, type SwapRequest, type Ticket } from './pb/registers.ts'
import type { TurnReply, TurnRequest } from './pb/registers.ts'
import type { Decide, Proposer } from './proposer.ts'
import type { Publisher } from './publisher.ts'
import { Turns } from './turns.ts'

const NOTHING = new Uint8Array(0)
const MAX_REASON_LENGTH = 500

export interface CoordinatorParts {
  dhash: DHash
  holdings: Pick<Holdings, 'checkQuotas'>
  policy: Policy
  proposer: Proposer
  directory: Directory
  publisher: Publisher
}

export class Coordinator {
  private readonly queues = new QuickLRU<Id, Turns>({ maxSize: REMEMBERED_REGISTERS })
  /** Reads of registers that have outlasted the call that began them. The next call takes their outcome. */
  private readonly reads = new QuickLRU<string, Promise<TableValue>>({ maxSize: REMEMBERED_REGISTERS })

  constructor(private readonly parts: CoordinatorParts) {
    const { peers } = parts.dhash.parts
    peers.handle(TURN, (request, caller) => this.turn(request, caller))
    peers.handle(SWAP, (request, caller) => this.swap(request, caller))
  }

  /** Reads a register, and publishes its root. No turn begins before that, so each root follows one that is in the ring. */
  async settle(id: Id): Promise<TableValue> {
    const { proposer, publisher } = this.parts
    const value = TableValue.decode(
      proposer.recentValue(id, TRUSTED_VALUE_MS) ?? (await this.change(id, () => undefined)),
    )
    await publisher.publishIfNeeded(id, value)
    return value
  }

  private async turn({ ticket, leaseMs, keeps }: TurnRequest, caller: Caller): Promise<TurnReply> {
    const { clock } = this.parts.dhash
    const until = clock.now() + TURN_POLL_MS
    const { id, name } = await this.admit(ticket, caller)
    const turns = this.turnsAt(id)
    if (keeps) return { queued: !turns.keep(name, leaseMs) }
    if (!(await turns.wait(name, leaseMs, until))) return { queued: true }

    const reading = this.reads.get(name) ?? this.settle(id)
    this.reads.set(name, reading)
    try {
      const value = await unlessLate(clock, Math.max(until - clock.now(), TURN_POLL_MS / 3), reading)
      if (value !== undefined) this.reads.delete(name)
      turns.keep(name, leaseMs)
      return { value, queued: false }
    } catch (error) {
      this.reads.delete(name)
      turns.end(name)
      throw error
    }
  }

  private async swap(request: SwapRequest, caller: Caller): Promise<SwapReply> {
    const { id, name, stamp } = await this.admit(request.ticket, caller)
    const { expected, root, w } = request
    const turns = this.turnsAt(id)
    let proposed = false
    const decide: Decide = (value) => {
      if (root === undefined || !equals(TableValue.decode(value).stamp, expected!)) return undefined
      proposed = true
      return { value: TableValue.encode({ stamp, root }) }
    }
    const reply = (outcome: number, reason = '', copies = 0): SwapReply => ({ outcome, reason, copies })

    turns.keep(name, TURN_LEASE_MS.most)
    try {
      if (expected === undefined) return reply(OUTCOME.done)
      if (root !== undefined) await this.checkRoot(id, root, caller)
      const value = TableValue.decode(await this.change(id, decide))
      // If the root was proposed, it may have been chosen, and another may have followed it since.
      if (!equals(value.stamp, root === undefined ? expected : stamp))
        return reply(proposed ? OUTCOME.overtaken : OUTCOME.conflict)
      return reply(OUTCOME.done, '', root && (await this.parts.publisher.publish(id, value, w)))
    } catch (error) {
      if (!proposed && !(error instanceof UnavailableError)) throw error
      return reply(proposed ? OUTCOME.unknown : OUTCOME.unavailable, messageOf(error).slice(0, MAX_REASON_LENGTH))
    } finally {
      turns.end(name)
    }
  }

  private change(id: Id, decide: Decide): Promise<Uint8Array> {
    return this.parts.proposer.change(id, decide, () => this.firstGroupOf(id))
  }

  /** A register is made only for a table that has a record, so that each has been counted against a quota. */
  private async firstGroupOf(id: Id): Promise<Group> {
    const { dhash, directory } = this.parts
    const { state } = await dhash.getState(recordKey(id), { what: "the table's root", overlap: 'scope' })
    if (state === undefined) throw new UnavailableError("The ring does not have the table's root yet. Retry.")
    return directory.firstGroupOf(id)
  }

  /** Whoever may store a block in a space may take a turn at its tables. */
  private async admit(
    ticket: Ticket | undefined,
    caller: Caller,
  ): Promise<{ id: Id; name: string; stamp: Uint8Array }> {
    if (ticket?.name[0] !== AREAS.table || ticket.stamp.length !== STAMP_BYTES)
      throw new InvalidInputError('The ticket names no table, or has no stamp.')
    const { space, spaceProof, stamp } = ticket
    const id = recordId(space, ticket.name)
    await this.parts.policy.payerOf(caller, keyOf(id, BLOCK), { ...putOf(NOTHING), space, spaceProof })
    return { id, name: `${id} ${caller.host} ${toHex(stamp)}`, stamp }
  }

  /** The checks that a holder would make if the caller wrote the root itself. */
  private async checkRoot(id: Id, root: Uint8Array, caller: Caller): Promise<void> {
    const { dhash, policy, holdings } = this.parts
    const { kinds } = dhash.parts
    const key = recordKey(id)
    if (root.length > MAX_ROOT_BYTES)
      throw new TooLargeError(
        "The table's root is too large for a transaction. Accept the loss of its lost rows first.",
      )
    await kinds.validate(key, root, undefined)
    kinds.of(key).checkWrite?.(root, dhash.clock.wallMs())
    await holdings.checkQuotas(key, root, await policy.payerOf(caller, key, putOf(root)))
  }

  private turnsAt(id: Id): Turns {
    if (!this.queues.has(id)) this.queues.set(id, new Turns(this.parts.dhash.clock))
    return this.queues.get(id)!
  }
}

function putOf(state: Uint8Array): PutRequest {
  return { key: NOTHING, state, scopeDigest: 0, anywhere: false, replacing: false, frees: false }
}
