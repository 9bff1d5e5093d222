// Who may sign a version, and what becomes of it when its signer is shut out. protocols/authority.md has the rules.

import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { isUsersOwn, openChain, type AuthorInfo, type Chain } from '../access/chain.ts'
import type { AccessLog } from '../access/log/access-log.ts'
import type { SpaceStatus } from '../access/log/space-status.ts'
import { NotAuthorizedError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import { AREAS } from './areas.ts'
import { isDeletion, type OpenedVersion } from './versions.ts'

/** The key of a pin that a grant has made begins with this and the grant's key, and is never hidden. */
const GRANTS_PIN = 'by '
const GRANTS_PIN_KEY = /^by [\da-f]{64} [\da-f]+$/

/** What a node knows of who has been shut out. */
export interface Authority {
  log: AccessLog
  /** The id of the shared space, if this node has been told it. */
  sharedSpace: () => string | undefined
  /** A client has only part of the log. If it has not asked about this space lately, it gives a promise of the answer. */
  learnAbout?(space: string, root: string): Promise<void> | undefined
}

/** A version of format 1 has none. */
export function chainOf({ signer }: Pick<OpenedVersion, 'signer'>): Chain | undefined {
  return signer && openChain(signer)
}

export function authorOf(version: Pick<OpenedVersion, 'signer'>): AuthorInfo | undefined {
  const author = chainOf(version)?.author
  return author && { ...author }
}

/** What a new pin's key has to begin with, if its maker is to be able to end it. */
export function pinPrefixFor({ grant }: Chain): string {
  return grant === undefined ? '' : `${GRANTS_PIN}${grant.key} `
}

/** Whether a pin's key, or the rest of its name after the area, is that of a pin which a grant has made. */
export function isGrantsPin(key: Uint8Array): boolean {
  return key[0] === fromString(GRANTS_PIN)[0] && GRANTS_PIN_KEY.test(toString(key))
}

export function isPinOf(chain: Chain, name: Uint8Array): boolean {
  return chain.grant !== undefined && toString(name.subarray(1)).startsWith(pinPrefixFor(chain))
}

/** Whether only an owner may sign this version. */
function takesOwner(name: Uint8Array, version: OpenedVersion, chain: Chain | undefined): boolean {
  if (name[0] === AREAS.grant) return true
  // A deletion that replaces nothing only renews a lease.
  const deletes = isDeletion(version) && version.context.length + version.archives.length > 0
  const ends = name[0] === AREAS.pin && (deletes || version.expiresAtMs !== 0)
  return ends && !(chain !== undefined && isPinOf(chain, name))
}

/** The checks that need no log, and whose outcome can therefore never change. */
export function checkRight(space: string, name: Uint8Array, version: OpenedVersion, chain: Chain): void {
  if (chain.space !== space || (chain.grant !== undefined && !chain.byToken))
    throw new NotAuthorizedError('A version of the record is signed by a key that has no right to write in its space.')
  if (chain.grant !== undefined && takesOwner(name, version, chain)) throw notOwner()
}

export function checkEndorser(space: string, chain: Chain): void {
  if (chain.space !== space || !isUsersOwn(chain) || chain.device === undefined)
    throw new NotAuthorizedError("A version of the record is endorsed by a key that is not its owner's.")
}

function endorsers({ endorsements }: OpenedVersion, status: SpaceStatus): Chain[] {
  return endorsements.map(({ signer }) => openChain(signer)).filter((chain) => !status.restsOnOldToken(chain))
}

/** Whether its signer is shut out, and no device of the owner that is in good standing has endorsed it. */
export function lacksEndorsement(version: OpenedVersion, status: SpaceStatus): boolean {
  if (status.closureOf(chainOf(version)) === undefined) return false
  return endorsers(version, status).every((chain) => status.closureOf(chain) !== undefined)
}

export function isCutOff(version: OpenedVersion, status: SpaceStatus): boolean {
  const cutOff = (chain: Chain | undefined): boolean => status.closureOf(chain)?.cutOff === true
  return cutOff(chainOf(version)) && endorsers(version, status).every(cutOff)
}

/** Refuses a write that its signer may no longer make. */
export function checkMayWrite(
  { log, sharedSpace }: Authority,
  { space, name, versions }: { space: Uint8Array; name: Uint8Array; versions: OpenedVersion[] },
  wallMs: number,
): void {
  const id = toHex(space)
  for (const version of versions) {
    const chain = chainOf(version)
    if (id === sharedSpace()) {
      if (chain === undefined) throw new NotAuthorizedError("The shared space's own key signs nothing new.")
      if (log.expulsionOf(chain) !== undefined)
        throw new NotAuthorizedError('This device has been expelled by its user.')
      continue
    }
    const status = log.space(id)
    if (endorsers(version, status).some((endorser) => status.closureOf(endorser) === undefined)) continue
    const closure = status.closureOf(chain)
    if (closure !== undefined) throw new NotAuthorizedError(closure.reason)
    checkNotLapsed(chain, wallMs)
    if (!status.isOwners(chain) && takesOwner(name, version, chain)) throw notOwner()
  }
}

export function checkNotLapsed(chain: Chain | undefined, wallMs: number): void {
  const expiresAtMs = chain?.grant?.expiresAtMs ?? Infinity
  if (wallMs < expiresAtMs) return
  throw new NotAuthorizedError(
    `The token expired at ${new Date(expiresAtMs).toISOString()}. Ask its owner for a new one.`,
  )
}

function notOwner(): NotAuthorizedError {
  return new NotAuthorizedError("Only a space's owner can change its grants, or end a pin that another has made.")
}
