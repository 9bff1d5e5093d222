// A node's side of a register. It takes a turn at a table's coordinator, and ends it with a swap. It knows nothing of
// groups or ballots.

import { raceSignal } from 'race-signal'
import { lookAgainMs } from '../chord/responsiveness.ts'
import type { Parts } from '../dhash/parts.ts'
import {
  InvalidInputError,
  messageOf,
  NotAuthorizedError,
  QuotaExceededError,
  TooLargeError,
  UnavailableError,
} from '../errors.ts'
import { UnreachableError, type Method } from '../net/rpc.ts'
import type { Address } from '../records/author.ts'
import type { RecordStore } from '../records/store.ts'
import { hostLabel, type Host, type Member } from '../ring/member.ts'
import { Bell } from '../time/bell.ts'
import type { Cancel } from '../time/clock.ts'
import { AVOID_MS, COORDINATORS_TRIED, PATIENCE, STAMP_BYTES, TURN_POLL_MS } from './limits.ts'
import { OUTCOME, SWAP, TURN } from './methods.ts'
import type { SwapReply, TableValue, Ticket } from './pb/registers.ts'

/** Another transaction came first, and this one has had no effect. */
export class ConflictError extends UnavailableError {}

/** The swap may or may not have been made. After any other error from `swap`, it has not. */
export class SwapInDoubtError extends UnavailableError {}

/** It is in doubt only because another coordinator is at work too, so trying again will tell. */
export class OvertakenError extends SwapInDoubtError {}

/** For each node, until when it avoids each host that has failed it as a coordinator. */
const avoided = new WeakMap<Parts, Map<Host, number>>()

export class Turn {
  private stopKeeping: Cancel | undefined
  private isOver = false

  private constructor(
    private readonly parts: Parts,
    private readonly coordinator: Member,
    private readonly ticket: Ticket,
    /** The register's value when the turn began. Its root has been published. */
    readonly value: TableValue,
  ) {
    this.keepSoon()
  }

  /** Waits for this node's turn at a table. `signal` is looked at between calls. */
  static async take({ dhash, author, owner }: RecordStore, { id, name }: Address, signal: AbortSignal): Promise<Turn> {
    const { parts } = dhash
    const ticket = {
      space: author.keys.publicKey,
      name,
      spaceProof: owner?.spaceProof,
      stamp: author.randomBytes(STAMP_BYTES),
    }
    const tried = new Set<Host>()
    const refusals: unknown[] = []
    let failure: UnavailableError | undefined
    while (tried.size < COORDINATORS_TRIED) {
      const successors = await parts.ring.locate(id, { signal })
      const coordinator = coordinatorAmong(parts, successors, tried)
      if (coordinator === undefined) break
      tried.add(coordinator.host)
      try {
        return new Turn(parts, coordinator, ticket, await waitForTurn(parts, coordinator, ticket, signal))
      } catch (error) {
        signal.throwIfAborted()
        // One host's refusal may be its own fault, as when it has been wiped and has lost the roster.
        if (isRefusal(error) && refusals.push(error) === 2) throw error
        avoid(parts, coordinator)
        // What a host says of the group tells more than that another did not answer.
        if (error instanceof UnavailableError) failure = error
        else failure ??= new UnavailableError(`No host can lead a transaction: ${describe(coordinator, error)}. Retry.`)
      }
    }
    if (refusals.length > 0 && tried.size === 1) throw refusals[0]
    throw failure ?? new UnavailableError('No host is in reach to lead a transaction. Retry.')
  }

  /**
   * Has the register take this root, if it has not changed since the turn began, and returns the number of copies that
   * were published. With no root, it only checks that. Either way the turn ends.
   */
  async swap(root?: Uint8Array, w?: number): Promise<number> {
    const { parts, coordinator, ticket } = this
    this.finish()
    let reply: SwapReply
    try {
      reply = await call(parts, coordinator, SWAP, { ticket, expected: this.value.stamp, root, w })
    } catch (error) {
      if (isRefusal(error)) throw error
      avoid(parts, coordinator)
      throw new SwapInDoubtError(
        `The transaction's outcome did not come from the host that led it: ${describe(coordinator, error)}.`,
      )
    }
    if (reply.outcome === OUTCOME.done) return reply.copies
    if (reply.outcome === OUTCOME.unavailable) throw new UnavailableError(reply.reason)
    if (reply.outcome === OUTCOME.unknown) throw new SwapInDoubtError(reply.reason)
    // Others get their turns at another host, perhaps one that this node avoids. It has to join them, or it may never win.
    avoided.delete(parts)
    const Lost = reply.outcome === OUTCOME.conflict ? ConflictError : OvertakenError
    throw new Lost('Other transactions on the table came first.')
  }

  /** Lets the next caller go, unless the turn has ended already. If this is lost, the turn's lease runs out. */
  release(): void {
    if (this.isOver) return
    this.finish()
    this.parts.peers.call(this.coordinator, SWAP, { ticket: this.ticket }).catch(() => undefined)
  }

  private finish(): void {
    this.isOver = true
    this.stopKeeping?.()
  }

  private keepSoon(): void {
    const { parts, coordinator, ticket } = this
    this.stopKeeping = parts.clock.after(TURN_POLL_MS, () => {
      if (parts.stopping.aborted) return
      const request = { ticket, leaseMs: patienceMs(parts, coordinator, SWAP), keeps: true }
      parts.peers.call(coordinator, TURN, request).catch(() => undefined)
      this.keepSoon()
    })
  }
}

/** The first that is live, and has not failed this node lately. All nodes pick the same, unless they see the ring differently. */
function coordinatorAmong(parts: Parts, successors: Member[], tried: Set<Host>): Member | undefined {
  const { placement, clock } = parts
  const untried = placement.writeHosts(successors).filter(({ host }) => !tried.has(host))
  const live = placement.live(untried)
  const isAvoided = ({ host }: Member): boolean => clock.now() < (avoided.get(parts)?.get(host) ?? -Infinity)
  return live.find((member) => !isAvoided(member)) ?? live[0] ?? (tried.size === 0 ? untried[0] : undefined)
}

function avoid(parts: Parts, { host }: Member): void {
  const now = parts.clock.now()
  const others = [...(avoided.get(parts) ?? [])].filter(([, until]) => until > now)
  avoided.set(parts, new Map(others).set(host, now + AVOID_MS))
}

async function waitForTurn(
  parts: Parts,
  coordinator: Member,
  ticket: Ticket,
  signal: AbortSignal,
): Promise<TableValue> {
  const { clock } = parts
  for (let movedAt = clock.now(); ;) {
    const leaseMs = patienceMs(parts, coordinator, SWAP)
    const { value, queued } = await raceSignal(
      call(parts, coordinator, TURN, { ticket, leaseMs, keeps: false }),
      signal,
    )
    if (value !== undefined) return value
    if (queued) movedAt = clock.now()
    // Its own disk may be stuck, or it may be cut off from the group.
    if (clock.now() - movedAt > PATIENCE.alive * leaseMs)
      throw new UnreachableError('got no answer from the other hosts')
  }
}

/** A call that is given up long before it would time out, as the next host can take over at any moment. */
async function call<Request, Reply>(
  parts: Parts,
  to: Member,
  method: Method<Request, Reply>,
  request: Request,
): Promise<Reply> {
  const { peers, clock } = parts
  const [startedAt, limitMs, ended] = [clock.now(), patienceMs(parts, to, method), new Bell(clock)]
  const calling = peers.call(to, method, request)
  const ring = (): void => ended.ring()
  calling.then(ring, ring)
  for (let waitMs = limitMs; !(await ended.wait(waitMs)) && ended.rings === 0;) {
    const waitedMs = clock.now() - startedAt
    if (peers.responsiveness(to, method) !== 'answering' || waitedMs > PATIENCE.alive * limitMs)
      throw new UnreachableError('did not answer in time')
    waitMs = lookAgainMs(waitedMs)
  }
  return calling
}

function patienceMs({ peers }: Parts, to: Member, method: object): number {
  return Math.ceil(Math.max(PATIENCE.leastMs, peers.hedgeDelayMs(to, method)))
}

/** A coordinator gives these only before it has proposed anything. */
function isRefusal(error: unknown): boolean {
  return [NotAuthorizedError, QuotaExceededError, TooLargeError, InvalidInputError].some(
    (kind) => error instanceof kind,
  )
}

function describe(member: Member, error: unknown): string {
  return `${hostLabel(member)} ${messageOf(error).replace(/\.$/, '')}`
}
