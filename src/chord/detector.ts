import { SECOND_MS } from '../limits.ts'
import { CLOCKWISE } from '../ring/circle.ts'
import { fromHex } from '../ring/hash.ts'
import type { Member } from '../ring/member.ts'
import { Budget } from '../time/budget.ts'
import { jitter, sample, type Cancel } from '../time/clock.ts'
import type { MemberRow } from './member-table.ts'
import { FIND_SUCCESSOR, PROBE } from './methods.ts'
import type { Parts } from './parts.ts'
import { isLive } from './sighting.ts'
import { notify } from './stabilize.ts'

/** However much gossip there is about a host, it is probed no more often than this. */
const LEAST_GAP_MS = 250
const SLOWEST_GAP_MS = 30 * SECOND_MS
/** A lost host is probed this many times more slowly than a silent one, for ever. */
const LOST_SLOWDOWN = 20
/** Well under the 100 dials that libp2p makes at once. */
const PROBES_AT_ONCE = 48
/** How many other hosts are asked to probe a silent one before it is declared lost, as in SWIM. */
const INDIRECT_PROBES = 3

/** The probing of one host. */
interface ProbeState {
  probedAt: number
  failures: number
  /** When the repair delay started, for a silent host. */
  silentSince?: number
  dueAt: number
  cancel?: Cancel
  running: boolean
}

/**
 * Decides when a host is gone. The paper drops a node as soon as it times out. Here that would copy a host's whole
 * share to others at every reboot, so it takes two steps:
 *
 * 1. A host that fails a call is `silent` (see peers.ts). It keeps its place, and is probed with backoff.
 * 2. After the repair delay, a host next to it declares it `lost`, provided that other hosts cannot reach it either.
 */
export class Detector {
  private readonly probeStates = new WeakMap<MemberRow, ProbeState>()
  private readonly waiting = new Set<ProbeState>()
  private readonly probes = new Budget(PROBES_AT_ONCE)
  private lastCutOffAt = -Infinity
  private stopped = false

  constructor(
    private readonly parts: Parts,
    /** Hears of a lost host that has answered again. */
    private readonly onFound: (member: Member) => void,
  ) {
    parts.peers.handle(PROBE, async ({ record }) => {
      const [member] = await parts.view.memberRecords.open([record])
      return { reached: await this.answers(member!) }
    })
  }

  /** Probes the host soon, because what this node believes of it may be wrong. */
  suspect(known: MemberRow): void {
    const { probedAt } = this.probeStateOf(known)
    this.schedule(known, Math.max(0, probedAt + LEAST_GAP_MS - this.parts.clock.now()))
  }

  stop(): void {
    this.stopped = true
    for (const { cancel } of this.waiting) cancel?.()
  }

  /**
   * Whether the host answers a call. A host makes that call with `notify`, and includes its row for the other, so that
   * one which was written off finds out and signs a newer record. A client may not notify, so it sends a lookup step.
   */
  async answers(member: Member): Promise<boolean> {
    const { view, peers } = this.parts
    const known = view.table.get(member.host)
    try {
      if (view.self !== undefined) await notify(this.parts, member, known === undefined ? [] : [known])
      else await peers.call(member, FIND_SUCCESSOR, { id: fromHex(member.positions[0]!.id) })
      return true
    } catch {
      return false
    }
  }

  private probeStateOf(known: MemberRow): ProbeState {
    const state = this.probeStates.get(known) ?? { probedAt: -Infinity, failures: 0, dueAt: Infinity, running: false }
    this.probeStates.set(known, state)
    if (known.standing === 'silent') state.silentSince ??= this.parts.clock.now()
    return state
  }

  private schedule(known: MemberRow, delayMs: number): void {
    const { clock } = this.parts
    const state = this.probeStateOf(known)
    if (this.stopped || state.running || clock.now() + delayMs >= state.dueAt) return
    state.cancel?.()
    state.dueAt = clock.now() + delayMs
    state.cancel = clock.after(delayMs, () => {
      this.probe(known, state).catch(this.parts.onError)
    })
    this.waiting.add(state)
  }

  private async probe(known: MemberRow, state: ProbeState): Promise<void> {
    const { view, clock } = this.parts
    this.waiting.delete(state)
    state.dueAt = Infinity
    if (view.table.get(known.member.host) !== known || known.member.phase === 'left') return
    const wasLost = known.standing === 'lost'
    state.running = true
    try {
      const answered = await this.probes.run(1, async () => !this.stopped && this.answers(known.member))
      state.probedAt = clock.now()
      state.failures = answered ? 0 : state.failures + 1
      if (answered && wasLost) this.onFound(known.member)
      if (state.silentSince !== undefined && known.heardAt >= state.silentSince) state.silentSince = undefined
      if (known.reportedGone === true && known.standing === 'silent') view.writeOff(known, 'lost', false)
      known.reportedGone = false
      // Going back to the older record lets any host that does know the newer one put this right.
      const { olderVerdict } = known
      if (olderVerdict && known.standing === 'silent') view.table.set(olderVerdict.member, olderVerdict.standing)
      if (known.standing === 'silent') await this.judge(known, this.probeStateOf(known))
      else state.silentSince = undefined
    } finally {
      state.running = false
    }
    if (known.standing === 'silent' || known.missed) this.schedule(known, this.nextProbeMs(known, state))
  }

  private nextProbeMs(known: MemberRow, { failures, silentSince }: ProbeState): number {
    const { view, clock, settings } = this.parts
    const slowestMs = Math.min(Math.max(settings.repairDelayMs / 4, SECOND_MS), SLOWEST_GAP_MS)
    // A silent neighbour is probed often, as is any silent host by a client. Others can wait much longer.
    const matters = known.standing === 'silent' && (view.self === undefined || view.neighbourhood.hosts.has(known))
    const backoffMs = jitter(clock, Math.min(LEAST_GAP_MS * 3 ** failures, slowestMs * (matters ? 1 : LOST_SLOWDOWN)))
    const untilVerdictMs = (silentSince ?? -Infinity) + settings.repairDelayMs - clock.now()
    return untilVerdictMs > 0 ? Math.min(backoffMs, untilVerdictMs) : backoffMs
  }

  /** Declares a silent host lost, if the conditions under "Failure" in protocols/chord.md are met. */
  private async judge(known: MemberRow, state: ProbeState): Promise<void> {
    const { view, clock, settings } = this.parts
    const silentSince = state.silentSince!
    if (view.neighbourhood.cutOff) this.lastCutOffAt = clock.now()
    if (clock.now() < silentSince + settings.repairDelayMs) return
    if (!view.neighbourhood.hosts.has(known)) {
      if (clock.now() >= silentSince + 2 * settings.repairDelayMs) await this.askForVerdict(known)
      return
    }
    if (!known.overdue) {
      known.overdue = true
      view.table.touch()
    }
    // Only a host with no live host between itself and the silent one gives the verdict. If this host was cut off
    // lately, by a partition or a power cut, it first gives the others a whole repair delay to come back.
    if (!view.neighbourhood.skipped.has(known) || clock.now() < this.lastCutOffAt + settings.repairDelayMs) return

    // A neighbour counts as live until a call to it fails, so this host could be cut off without knowing it. Call each
    // neighbour that has not answered since the silence began, so that `cutOff` below is up to date.
    const unheard = [...view.neighbourhood.hosts].filter((other) => isLive(other) && other.heardAt < silentSince)
    await Promise.all(unheard.map(({ member }) => this.probes.run(1, () => this.answers(member))))
    const reached = await this.probeIndirectly(known.member)
    if (reached.includes(true)) state.silentSince = clock.now()
    else if (reached.includes(false) && known.standing === 'silent' && !view.neighbourhood.cutOff) {
      view.writeOff(known, 'lost', true)
    }
  }

  /**
   * Asks the successor of a distant silent host whether that host has been declared lost. Only neighbours give that
   * verdict, and it normally arrives with the news. A node that does not follow the news would otherwise count the host
   * as a silent holder for ever.
   */
  private async askForVerdict(known: MemberRow): Promise<void> {
    const { view } = this.parts
    const neighbour = view.table.list(known.member.positions[0]!.id, CLOCKWISE).find(isLive)
    if (view.self === undefined || neighbour === undefined) return
    // If it fails, the next probe asks again.
    await notify(this.parts, neighbour.member, [known]).catch(() => undefined)
  }

  /**
   * Asks a few neighbours to probe the host. Gives whether each reached it, or undefined if the neighbour itself
   * failed.
   */
  private probeIndirectly({ record }: Member): Promise<(boolean | undefined)[]> {
    const { view, clock, peers } = this.parts
    const probers = sample(clock, [...view.neighbourhood.hosts].filter(isLive), INDIRECT_PROBES)
    return Promise.all(
      probers.map(({ member }) =>
        peers.call(member, PROBE, { record }).then(
          ({ reached }) => reached,
          () => undefined,
        ),
      ),
    )
  }
}
