// Serves a host's copies of registers to other members: it votes, and says what it knows.

import type { Parts } from '../dhash/parts.ts'
import { InvalidInputError } from '../errors.ts'
import type { Id } from '../ring/id.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { Group, Seat } from './group.ts'
import { COPIES_PAGE } from './limits.ts'
import { COPIES, LOOK, VOTE } from './methods.ts'
import { RegisterCopy, type CopiesReply, type VoteReply, type VoteRequest } from './pb/registers.ts'
import type { SavedCopies } from './saved-copies.ts'
import { answerVote, type Copy } from './voting.ts'

export class Voter {
  /** Hears of each copy that has been flushed. */
  onSaved: (copy: Copy, self: Seat) => void = () => undefined
  private readonly queue = new KeyedQueue()

  constructor(
    private readonly parts: Pick<Parts, 'peers' | 'ring' | 'clock'>,
    private readonly saved: SavedCopies,
  ) {
    const { peers } = parts
    peers.handle(VOTE, (request) => this.vote(request))
    peers.handle(LOOK, async ({ id }) => {
      const copy = id === undefined ? undefined : await this.copyOf(id)
      return { group: copy?.group, store: await saved.storeName() }
    })
    peers.handle(COPIES, ({ after }) => this.page(after))
  }

  async seat(): Promise<Seat> {
    return { host: this.parts.ring.self!.host, store: await this.saved.storeName() }
  }

  copyOf(id: Id): Promise<Copy | undefined> {
    return this.queue.run(id, () => this.saved.get(id))
  }

  async page(after: Id): Promise<CopiesReply> {
    const copies: Copy[] = []
    let bytes = 0
    for (const id of await this.saved.idsAfter(after, COPIES_PAGE.count)) {
      const copy = await this.copyOf(id)
      if (copy === undefined) continue
      copies.push(copy)
      if ((bytes += RegisterCopy.encode(copy).length) > COPIES_PAGE.bytes) break
    }
    return { copies, store: await this.saved.storeName() }
  }

  private async vote(request: VoteRequest): Promise<VoteReply> {
    const { id, group } = request
    this.checkCounters(group, request.ballot)
    return this.queue.run(id, async () => {
      const copy = await this.saved.get(id)
      const self = await this.seat()
      const { reply, toSave } = answerVote(self, copy, { ...request, group })
      if (toSave !== undefined) {
        await this.saved.put(toSave)
        this.onSaved(toSave, self)
      }
      return reply
    })
  }

  /**
   * A stolen member could set a counter so high that nothing could ever follow it. Honest counters stay far below the
   * time in milliseconds, and that bound keeps rising.
   */
  private checkCounters(group: Group | undefined, ballot: number): asserts group is Group {
    const most = Math.max(2 ** 32, this.parts.clock.wallMs())
    if (group === undefined || Math.max(group.recoveries, group.number, ballot) > most)
      throw new InvalidInputError('The vote names no group, or has a counter that is out of range.')
  }
}
