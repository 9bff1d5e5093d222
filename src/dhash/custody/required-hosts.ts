// Works out which hosts a proof of absence must hear, besides enough of the scope. The usual count assumes that every
// write still has `w` copies. Where the custody record shows fewer, the hosts that have them must not be left out.
import type { Host, Member } from '../../ring/member.ts'
import { OPEN_LOSS } from '../client/must-hear.ts'
import type { Parts } from '../parts.ts'
import type { CopySet, CountedHost } from '../pb/custody.ts'
import { copiesLeft, copiesOn, isGone, lossIdOf, mustBeHeard, countedHostsOf } from './copy-set.ts'
import type { CountedHosts } from './counted-hosts.ts'
import { ACKNOWLEDGED, OPEN, type LossList } from './loss-list.ts'

export class RequiredHosts {
  constructor(
    private readonly parts: Pick<Parts, 'ring' | 'placement'>,
    private readonly countedHosts: CountedHosts,
    private readonly losses: LossList,
  ) {}

  /** For a copy set of an arc's record. */
  forArc(copySet: CopySet): Host[] {
    const { countedHosts } = this
    const left = copiesLeft(copySet, countedHosts.statusOf)
    if (left >= this.quorum) return []
    if (left > 0) return this.hostsOf(copySet)
    const state = this.losses.get(lossIdOf(countedHosts.marked(copySet)))?.state ?? OPEN
    if (state === ACKNOWLEDGED) return []
    // A wiped store blocks proofs until an operator acknowledges the loss. A recovered loss cannot be acknowledged, so
    // it must not wait for that.
    return [...this.hostsOf(copySet), ...(state === OPEN ? this.operatorFor(copySet) : [])]
  }

  /**
   * For an arc with several copy sets. Joiners settle without the hosts that are written off, and may push them out of
   * the scope. When those come back their copies count again, but lie where no reader looks until they are handed on.
   */
  beyondScope(copySet: CopySet, scope: Member[]): Host[] {
    const { statusOf } = this.countedHosts
    const isBeyond = (counted: CountedHost): boolean =>
      ['live', 'away'].includes(statusOf(counted)) && !scope.some(({ host }) => host === counted.host)
    if (copiesOn(copySet, (counted) => !isGone(statusOf(counted)) && !isBeyond(counted)) >= this.quorum) return []
    return countedHostsOf(copySet).flatMap((counted) => (isBeyond(counted) ? counted.host : []))
  }

  /**
   * For the writes that a host missed, which may be in any arc. If fewer than `w` hosts are gone, any write that only
   * they had was degraded, and proofs do not cover those.
   */
  forMissed(copySet: CopySet): Host[] {
    if (copySet.partialCopies < this.quorum || copiesLeft(copySet, this.countedHosts.statusOf) > 0) return []
    return [...this.hostsOf(copySet), ...this.operatorFor(copySet)]
  }

  private get quorum(): number {
    return this.parts.placement.quorumOf(this.parts.ring.self!)
  }

  private hostsOf(copySet: CopySet): Host[] {
    const { ring } = this.parts
    return mustBeHeard(copySet, this.countedHosts.statusOf, this.quorum).flatMap(({ host }) =>
      host === ring.self!.host ? [] : host,
    )
  }

  /**
   * A wiped host answers, but not for the store that it had. So proofs wait for `OPEN_LOSS`, until an operator gives up
   * on that store.
   */
  private operatorFor(copySet: CopySet): Host[] {
    const wiped = countedHostsOf(copySet).filter((counted) => this.countedHosts.statusOf(counted) === 'wiped')
    return wiped.some(({ host }) => this.parts.ring.sighting(host)?.standing !== 'forgotten') ? [OPEN_LOSS] : []
  }
}
