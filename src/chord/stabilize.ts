// Chord's stabilization. In the paper a node asks its successor for that node's predecessor, and then notifies it. Here
// two adjacent hosts compare digests of the successor and predecessor lists around the gap between them, and exchange
// the lists only if the digests differ. That repairs both hosts' lists, in both directions.
import { InvalidInputError } from '../errors.ts'
import { MAX_POSITIONS } from '../limits.ts'
import { UnreachableError } from '../net/rpc.ts'
import { CLOCKWISE } from '../ring/circle.ts'
import { fromHex } from '../ring/hash.ts'
import { idFromBytes } from '../ring/id.ts'
import type { Member } from '../ring/member.ts'
import { jitter } from '../time/clock.ts'
import { Routine } from '../time/routine.ts'
import type { MemberRow } from './member-table.ts'
import { NOTIFY, STABILIZE } from './methods.ts'
import type { Gap } from './neighbourhood.ts'
import type { Parts } from './parts.ts'
import { encodeSightings, live, type Sighting } from './sighting.ts'

/** Sends a host this one's record and any other `news`. The reply corrects whatever of that was out of date. */
export async function notify(
  { peers, view }: Pick<Parts, 'peers' | 'view'>,
  to: Member,
  news: Sighting[],
): Promise<void> {
  const reply = await peers.call(to, NOTIFY, { sightings: encodeSightings([live(view.self!), ...news]) })
  view.learn(await view.open(reply.corrections))
}

/** One round of stabilization with the host across some gaps. If the two agree, it is one small exchange. */
async function stabilize(parts: Pick<Parts, 'peers' | 'view'>, other: Member, gaps: Gap[]): Promise<void> {
  const { peers, view } = parts
  const reply = await peers.call(other, STABILIZE, {
    record: view.self!.record,
    gaps: gaps.map(({ id }) => ({ id: fromHex(id), digest: view.table.digestAround(id) })),
  })
  if (reply.around.length === 0) return
  const theirs = await view.open(reply.around)
  view.learn(theirs)

  const said = new Map(theirs.map((sighting) => [sighting.member.host, sighting]))
  const ours = new Set(gaps.flatMap(({ id }) => view.table.around(id)))
  const news: Sighting[] = [...ours].filter(({ member, standing }) => said.get(member.host)?.standing !== standing)
  news.push(...view.corrections(theirs))
  if (news.length > 0) await notify(parts, other, news)
}

export function serveStabilize({ peers, view, own }: Pick<Parts, 'peers' | 'view' | 'own'>): void {
  peers.handle(STABILIZE, async ({ record, gaps }) => {
    if (gaps.length > 2 * MAX_POSITIONS) throw new InvalidInputError('A host cannot have that many gaps.')
    const caller = (await view.memberRecords.open([record])).map(live)
    const reply = new Set(view.corrections(caller))
    view.learn(caller)
    for (const gap of gaps) {
      const id = idFromBytes(gap.id)
      if (view.table.digestAround(id) !== gap.digest) for (const known of view.table.around(id)) reply.add(known)
    }
    return { around: encodeSightings(reply) }
  })

  peers.handle(NOTIFY, async (request) => {
    const sightings = await view.open(request.sightings)
    const corrections = view.corrections(sightings)
    view.learn(sightings)
    // The request may have told this host that it was written off. The reply must have the record that answers that.
    await own.published()
    return { corrections: encodeSightings([live(view.self!), ...corrections]) }
  })
}

/** The last round with one host. */
interface Round {
  /** The digest of the lists that the two hosts share, and the latest table version at which it was still the same. */
  digest: number
  version: number
  failed: boolean
  dueAt: number
  running?: Promise<void>
}

/**
 * Decides when to stabilize: with each immediate successor periodically, and with an immediate successor or predecessor
 * as soon as the lists shared with it change.
 */
export class Stabilizer {
  readonly routine: Routine
  private readonly rounds = new WeakMap<MemberRow, Round>()

  constructor(private readonly parts: Parts) {
    this.routine = new Routine(parts, {
      everyMs: parts.settings.stabilizeMs / 4,
      gatherMs: 0,
      run: () => void this.round(),
    })
  }

  /**
   * Resolves when every adjacent host has answered or failed. The routine does not wait for that, so a slow host delays
   * no round with another.
   */
  async round(): Promise<void> {
    const { view, clock, settings } = this.parts
    const running: Promise<void>[] = []
    for (const [known, gaps] of view.neighbourhood.adjacent) {
      const last = this.rounds.get(known)
      if (last?.running !== undefined) {
        running.push(last.running)
        continue
      }
      const { version } = view.table
      const digest = last?.version === version ? last.digest : this.digest(gaps)
      const isHead = gaps.some(({ direction }) => direction === CLOCKWISE)
      if (last?.digest === digest && !last.failed && !(isHead && clock.now() >= last.dueAt)) {
        last.version = version
        continue
      }

      const round: Round = { version, digest, failed: false, dueAt: clock.now() + jitter(clock, settings.stabilizeMs) }
      round.running = stabilize(this.parts, known.member, gaps)
        .catch((error: unknown) => {
          round.failed = true
          if (!(error instanceof UnreachableError)) this.parts.onError(error)
        })
        .finally(() => {
          round.running = undefined
          if (!round.failed && view.table.version !== version) this.routine.wake(view.gatherMs)
        })
      this.rounds.set(known, round)
      running.push(round.running)
    }
    await Promise.all(running)
  }

  private digest(gaps: Gap[]): number {
    return gaps.reduce((sum, { id }) => sum + this.parts.view.table.digestAround(id), 0)
  }
}
