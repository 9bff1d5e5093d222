import type { DHash } from '../dhash/dhash.ts'
import type { Holdings } from '../dhash/host/holdings.ts'
import type { Policy } from '../dhash/host/policy.ts'
import { Coordinator } from './coordinator.ts'
import { Directory } from './directory.ts'
import { Finder } from './finder.ts'
import { Proposer } from './proposer.ts'
import { Publisher } from './publisher.ts'
import { recover, type RecoveryParts, type Stranded } from './recovery.ts'
import { SavedCopies } from './saved-copies.ts'
import { Upkeep } from './upkeep.ts'
import { Voter } from './voter.ts'

/** All that a member does for registers, wired together. */
export class RegisterHost {
  readonly upkeep: Upkeep
  readonly voter: Voter
  private readonly saved: SavedCopies
  private readonly parts: RecoveryParts

  constructor(dhash: DHash, holdings: Holdings, policy: Policy) {
    const { parts, clock } = dhash
    this.saved = new SavedCopies(holdings.engine, clock)
    const voter = (this.voter = new Voter(parts, this.saved))
    const finder = new Finder(parts)
    const proposer = new Proposer(parts, voter, finder)
    const directory = new Directory(clock, proposer, finder)
    const publisher = new Publisher(dhash)
    const coordinator = new Coordinator({ dhash, holdings, policy, proposer, directory, publisher })
    this.parts = { ...parts, finder, proposer, directory }
    this.upkeep = new Upkeep({ ...parts, voter, finder, proposer, directory, publisher, coordinator })
  }

  /** The room that its votes take in the store. They are no copies of anyone's data, so reports leave them out. */
  get storedBytes(): number {
    return this.saved.storedBytes
  }

  recover(dryRun: boolean): Promise<Stranded> {
    return recover(this.parts, dryRun)
  }
}
