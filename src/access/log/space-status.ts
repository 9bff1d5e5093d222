import { sha256, toHex } from '../../ring/hash.ts'
import { isUsersOwn, type Chain } from '../chain.ts'
import type { Epoch } from '../pb/authority.ts'
import type { Statement } from './statement.ts'

export const DIGEST_BYTES = 16
const NOBODY = toHex(new Uint8Array(DIGEST_BYTES))

/** Why a chain may no longer be used in a space. */
export interface Closure {
  reason: string
  /** The owner has endorsed all that the chain had written, so any other version by it is ignored. */
  cutOff: boolean
}

/** What a space's status needs to know of its owner. */
export interface Owners {
  get(id: string): Statement | undefined
  successorOf(user: string): string | undefined
  /** The expulsions that stand against a chain's device. The first decides what is kept. */
  expulsionsOf(chain: Chain): Statement[]
  /** The deciding expulsion of each device that this user, or one who took over from it, has expelled. */
  expulsionsBy(user: string): Statement[]
}

/** What the access log says about one space. It is made afresh whenever that changes. */
export class SpaceStatus {
  /** The keys of its revoked grants. That of an old space is among them once its first tokens have ended. */
  readonly revoked = new Set<string>()
  /** The revoked keys, and the ids of the expulsions, that have been cut off. */
  readonly cutOffs = new Set<string>()
  readonly epochs: Statement[]
  /** How often its owner has removed it or brought it back. */
  readonly removals: number
  private readonly digests = new Map<string, string>()

  /** `statements` are those about the space that stand. */
  constructor(
    readonly id: string,
    statements: Statement[],
    private readonly owners: Owners,
  ) {
    this.epochs = statements.filter(({ kind }) => kind === 'epoch')
    this.removals = statements.reduce((most, { body }) => Math.max(most, body.removal ?? 0), 0)
    for (const { body } of statements) {
      for (const key of body.revocation?.keys ?? []) this.revoked.add(toHex(key))
      for (const key of body.cutoff?.keys ?? []) this.cutOffs.add(toHex(key))
    }
  }

  get isRemoved(): boolean {
    return this.removals % 2 === 1
  }

  /** Whether the chain has its right only from an old space's own key, which every write token of format 1 has. */
  restsOnOldToken(chain: Chain | undefined): boolean {
    return chain === undefined || restsOnOldToken(chain, this.owners)
  }

  /** Whether the chain may do what only an owner may. Until an old space is claimed, so may its write tokens. */
  isOwners(chain: Chain | undefined): boolean {
    return this.restsOnOldToken(chain) ? this.owners.successorOf(this.id) === undefined : isUsersOwn(chain!)
  }

  /** A version of format 1 has no chain. A grant's expiry is left to the caller, who has the clock. */
  closureOf(chain: Chain | undefined): Closure | undefined {
    const key = this.restsOnOldToken(chain) ? this.id : chain!.grant?.key
    const revoked = key !== undefined && this.revoked.has(key)
    const voids = ({ keeps }: Statement): boolean => chain?.grant === undefined || !keeps.has(chain.grant.linkId)
    const expulsions = chain === undefined ? [] : this.owners.expulsionsOf(chain)
    const expelled = expulsions[0] !== undefined && voids(expulsions[0])
    if (!revoked && !expelled) return undefined
    const cutOff =
      (revoked && this.cutOffs.has(key)) ||
      (expelled && expulsions.some((expulsion) => this.cutOffs.has(expulsion.id) && voids(expulsion)))
    return { reason: reasonFor(revoked, chain), cutOff }
  }

  /** The ids of all that an epoch has to exclude now. `root` is the key that the space's chains begin with. */
  shutOuts(root: string): string[] {
    // An old space's key is in all of its first write tokens, so once the space is claimed that key expels nobody.
    const owner = (root === this.id ? this.owners.successorOf(root) : undefined) ?? root
    return [...this.revoked, ...this.owners.expulsionsBy(owner).map(({ id }) => id)]
  }

  /** Stands for `shutOuts` in an epoch. */
  excludes(root: string): string {
    if (!this.digests.has(root)) this.digests.set(root, digestOfShutOuts(this.shutOuts(root)))
    return this.digests.get(root)!
  }

  /** Those whose signers have not been shut out. */
  trustedEpochs(): Epoch[] {
    return this.epochs.flatMap(({ body, signer }) => (this.closureOf(signer) === undefined ? body.epoch! : []))
  }

  /** The ids of the epochs that were made for an expulsion which this node has yet to see. */
  epochsAheadOfExpulsions(): string[] {
    const isUnseen = (id: Uint8Array): boolean => this.owners.get(toHex(id)) === undefined
    return this.trustedEpochs().flatMap(({ id, expulsions }) => (expulsions.some(isUnseen) ? toHex(id) : []))
  }

  /** The ids of the epochs that no excluded party has the key of, with the one to prefer first. */
  sealableEpochs({ users: [root], origin }: Chain, firstEpoch: string): string[] {
    const excludes = this.excludes(root)
    const first = (origin === undefined ? NOBODY : toHex(origin.subarray(-DIGEST_BYTES))) === excludes
    const trusted = this.trustedEpochs()
    // Whoever is given an epoch can open those that it follows, and it may exclude fewer than they do.
    const followed = new Set(trusted.flatMap(({ follows }) => follows.map(toHex)))
    const later = trusted.flatMap((epoch) =>
      toHex(epoch.excludes) === excludes && !followed.has(toHex(epoch.id)) ? toHex(epoch.id) : [],
    )
    return [...(first ? [firstEpoch] : []), ...later.sort()]
  }
}

export function digestOfShutOuts(ids: string[]): string {
  return ids.length === 0 ? NOBODY : toHex(sha256([...new Set(ids)].sort().join()).subarray(0, DIGEST_BYTES))
}

/** Anyone who has an old space's key can sign a first link. Once the space is claimed, only the one to its owner counts. */
export function restsOnOldToken(chain: Chain, owners: Pick<Owners, 'successorOf'>): boolean {
  if (chain.origin !== undefined) return false
  const owner = owners.successorOf(chain.space)
  return chain.users.length === 1 && chain.device === undefined ? true : owner !== undefined && owner !== chain.users[1]
}

function reasonFor(revoked: boolean, chain: Chain | undefined): string {
  if (revoked) return 'The token has been revoked. Ask its owner for a new one.'
  if (chain?.grant !== undefined)
    return 'The token has been revoked, as the device that made it was expelled. Ask its owner for a new one.'
  return 'This device has been expelled by its user. To use it again, recover the secret in a new data folder or profile. If a thief did that, expel the thief from here, with the recovery secret.'
}
