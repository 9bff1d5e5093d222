// Works out which hosts a proof of absence must hear, besides enough of the scope. The usual count assumes that every
// write still has `w` copies. Where the custody record shows fewer, the hosts that have them must not be left out.
import type { Host } from '../../ring/member.ts'
import type { Parts } from '../parts.ts'
import type { Lineage } from '../pb/custody.ts'
import { OPEN_LOSS } from '../client/rests-on.ts'
import { copiesLeft, lossIdOf, mustBeHeard, trusteesOf } from './lineage.ts'
import { ACKNOWLEDGED, OPEN, type LossList } from './loss-list.ts'
import type { Trustees } from './trustees.ts'

export class Needed {
  constructor(
    private readonly parts: Pick<Parts, 'ring' | 'placement'>,
    private readonly trustees: Trustees,
    private readonly losses: LossList,
  ) {}

  /** For a lineage of an arc's record. */
  forArc(lineage: Lineage): Host[] {
    const { trustees, parts } = this
    const left = copiesLeft(lineage, trustees.fateOf)
    if (left >= parts.placement.quorum) return []
    if (left > 0) return this.hostsOf(lineage)
    const state = this.losses.get(lossIdOf(trustees.marked(lineage)))?.state ?? OPEN
    if (state === ACKNOWLEDGED) return []
    // A wiped store blocks proofs until an operator acknowledges the loss. A recovered loss cannot be acknowledged, so
    // it must not wait for that.
    return [...this.hostsOf(lineage), ...(state === OPEN ? this.operatorFor(lineage) : [])]
  }

  /**
   * For the writes that a host missed, which may be in any arc. If fewer than `w` hosts are gone, any write that only
   * they had was degraded, and proofs do not cover those.
   */
  forMissed(lineage: Lineage): Host[] {
    if (lineage.partialCopies < this.parts.placement.quorum || copiesLeft(lineage, this.trustees.fateOf) > 0) return []
    return [...this.hostsOf(lineage), ...this.operatorFor(lineage)]
  }

  private hostsOf(lineage: Lineage): Host[] {
    const { ring, placement } = this.parts
    return mustBeHeard(lineage, this.trustees.fateOf, placement.quorum).flatMap(({ host }) =>
      host === ring.self!.host ? [] : host,
    )
  }

  /**
   * A wiped host answers, but not for the store that it had. So proofs wait for `OPEN_LOSS`, until an operator gives up
   * on that store.
   */
  private operatorFor(lineage: Lineage): Host[] {
    const wiped = trusteesOf(lineage).filter((trustee) => this.trustees.fateOf(trustee) === 'wiped')
    return wiped.some(({ host }) => this.parts.ring.sighting(host)?.standing !== 'forgotten') ? [OPEN_LOSS] : []
  }
}
