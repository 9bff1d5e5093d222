import QuickLRU from 'quick-lru'
import { equals } from 'uint8arrays/equals'
import { isAboutSpace, RING } from '../access/log/access-log.ts'
import type { Statement } from '../access/log/statement.ts'
import type { ReadLogReply, ReadLogRequest, WriteLogReply, WriteLogRequest } from '../access/pb/authority.ts'
import type { Chord } from '../chord/chord.ts'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { MAX_LIST_HOSTS, MINUTE_MS, SECOND_MS } from '../limits.ts'
import type { Caller } from '../net/rpc.ts'
import { toHex } from '../ring/hash.ts'
import type { Host, Member } from '../ring/member.ts'
import { sample } from '../time/clock.ts'
import { Routine, type Surroundings } from '../time/routine.ts'
import type { LogExchange } from './log-exchange.ts'
import { pageLength, READ_LOG, WRITE_LOG } from './log-methods.ts'

/** New statements are passed on at once. This only catches up a host that missed one. */
const COMPARE_MS = MINUTE_MS / 2
/** Up to this many statements cost less to send again than a round trip with the digests of all buckets. */
const FEW_STATEMENTS = 16
const NOTHING = { statements: [], seenAtMs: [] }
const MAX_TOPICS = 16
const TOPIC = new RegExp(`^(${RING}|[\\da-f]{64})$`)

/**
 * A member's part in keeping the access log alike everywhere. The log is not stored as records, because each member has
 * to know every expulsion even when it is cut off, and a full ring has to be able to invite and expel.
 */
export class LogServer {
  readonly routine: Routine
  /** Statements that have yet to be passed on. */
  private news: Statement[] = []
  /** Hosts whose logs are known to differ from this one's. */
  private readonly differing = new Set<Host>()
  private readonly lastDigests = new QuickLRU<Host, string>({ maxSize: MAX_LIST_HOSTS })
  /** The neighbours have changed, so the next round compares with all adjacent hosts, and not with one. */
  private compareWithAll = true

  constructor(
    private readonly surroundings: Surroundings,
    private readonly chord: Chord,
    private readonly exchange: LogExchange,
  ) {
    this.routine = new Routine(surroundings, { everyMs: COMPARE_MS, gatherMs: 20, run: () => this.spread() })
    chord.peers.handle(READ_LOG, async (request, caller) => this.read(request, caller))
    chord.peers.handle(WRITE_LOG, (request, caller) => this.write(request, caller))
  }

  /** Call it once the log has been loaded, and the host has joined. */
  start(): void {
    this.exchange.log.onChange((added) => {
      this.news = this.news.concat(added)
      this.routine.wake()
    })
    this.chord.onChange(() => {
      this.compareWithAll = true
      this.routine.wake(SECOND_MS / 2)
    })
    this.routine.start()
  }

  private read({ topics, digest, buckets, from }: ReadLogRequest, caller: Caller): ReadLogReply {
    if (topics.length === 0 && caller.role !== 'member')
      throw new NotAuthorizedError('Only a member can read the whole access log.')
    if (topics.length > MAX_TOPICS || !topics.every((topic) => TOPIC.test(topic)))
      throw new InvalidInputError(`The access log is read by up to ${MAX_TOPICS} keys of users or spaces.`)
    const isOutsider = this.isOutsider(caller)
    const selection = isOutsider ? this.exchange.selections.forOutsiders() : this.exchange.selections.of(topics)
    if (equals(digest, selection.digest)) return { ...NOTHING, wantsBuckets: false }
    // The caller may have something that this host lacks. But two logs can differ for good, as after rival claims of an
    // old space, and the two hosts must not go on waking each other.
    if (topics.length === 0 && !isOutsider && this.lastDigests.get(caller.host) !== toHex(digest)) {
      this.lastDigests.set(caller.host, toHex(digest))
      this.differing.add(caller.host)
      this.routine.wake(SECOND_MS / 2)
    }
    if (buckets === undefined && selection.statements.length > FEW_STATEMENTS) return { ...NOTHING, wantsBuckets: true }
    const statements = buckets === undefined ? selection.statements : selection.differingFrom(buckets)
    const end = from + pageLength(statements, from)
    const next = end < statements.length ? end : undefined
    const page = statements.slice(from, end)
    const seenAtMs = caller.role === 'member' ? [] : page.map((each) => Math.max(0, this.exchange.log.seenAtMs(each)))
    return { statements: page.map(({ bytes }) => bytes), seenAtMs, next, wantsBuckets: false }
  }

  private async write(request: WriteLogRequest, caller: Caller): Promise<WriteLogReply> {
    const { role } = caller
    const { exchange } = this
    const { log } = exchange
    const statements = await exchange.open(request.statements)
    const fromGuest = role === 'guest' || log.settings.open
    for (const statement of statements) if (role !== 'member') log.checkRoomFor(statement, fromGuest)
    // A host that is off the roster is heard only on the roster itself, since it may have the statement that puts it on.
    let aboutRing: Set<Statement> | undefined
    const isAboutRing = (statement: Statement): boolean => (aboutRing ??= new Set(log.select([RING]))).has(statement)
    // An expelled device's revocations and epochs stand, so it must not be able to hand in new ones under some invite.
    const isNotByExpelled = (statement: Statement): boolean =>
      !isAboutSpace(statement) || log.expulsionOf(statement.signer) === undefined
    const only = role !== 'member' ? isNotByExpelled : this.isOutsider(caller) ? isAboutRing : undefined
    await exchange.take(statements, { fromGuest: fromGuest && role !== 'member', only })
    const allKnown = statements.length === request.statements.length
    return { stands: statements.map((statement) => allKnown && exchange.stands(statement)) }
  }

  private isOutsider({ host, role }: Caller): boolean {
    return role === 'member' && this.exchange.log.roster.standingOf(host) !== 'member'
  }

  private async spread(): Promise<void> {
    const { chord, exchange, news } = this
    const adjacent = [...chord.view.neighbourhood.adjacent.keys()].map(({ member }) => member)
    const differing = [...this.differing].flatMap((host) => chord.view.table.get(host)?.member ?? [])
    const usual = this.compareWithAll ? adjacent : sample(this.surroundings.clock, adjacent, news.length > 0 ? 0 : 1)
    this.news = []
    this.differing.clear()
    this.compareWithAll = false
    const compare = (member: Member): Promise<void> => exchange.readFrom(member, [])
    const standing = news.filter((statement) => exchange.stands(statement))
    await Promise.allSettled(
      standing.length === 0
        ? []
        : adjacent.map((member) => exchange.send(member, standing).catch(() => compare(member))),
    )
    await Promise.allSettled([...new Set([...usual, ...differing])].map(compare))
  }
}
