// Getting onto the roster: a joiner's application, its sponsor's answer, and the claim that starts the roster.

import type { PrivateKey } from '@libp2p/interface'
import { extendChain, openChain, signLink, startChain, type Signer } from '../access/chain.ts'
import type { Identity } from '../access/identity.ts'
import { INVITES } from '../access/log/access-log.ts'
import { actorOf } from '../access/log/roster.ts'
import { isGenuine, type HostProofs, type Statement } from '../access/log/statement.ts'
import type { Admission, Binding } from '../access/pb/authority.ts'
import { sign } from '../access/signatures.ts'
import { NotAuthorizedError } from '../errors.ts'
import type { Caller } from '../net/rpc.ts'
import { fromHex } from '../ring/hash.ts'
import type { Host } from '../ring/member.ts'
import { makerInGoodStanding } from './invite-book.ts'
import type { LogExchange } from './log-exchange.ts'

export interface AdmissionParts {
  exchange: LogExchange
  proofs: HostProofs
  self: Host
  identity: () => Identity
  /** The id of the invite that this node came with. */
  ownInvite?: string | undefined
}

export async function bindingOf({ self, identity, proofs }: AdmissionParts): Promise<Binding> {
  const { key, chain } = identity()
  const deviceProof = await sign(key, 'host of device', self)
  return { host: self, chain: chain.bytes, hostProof: await proofs.prove(chain.bytes), deviceProof }
}

/** Puts a joiner on the roster. Its invite has been checked. */
export async function sponsor(parts: AdmissionParts, binding: Binding, { host, invite, maker }: Caller): Promise<void> {
  const { exchange, proofs, identity } = parts
  const { log } = exchange
  if (binding.host !== host || !(await isGenuine(binding, proofs)))
    throw new NotAuthorizedError("The joiner's proof of its device is forged.")
  const chain = openChain(binding.chain)
  if (log.roster.standingOf(host) === 'expelled' || log.expulsionOf(chain) !== undefined)
    throw new NotAuthorizedError('This node has been expelled from the ring. To join again, use a new data folder.')
  // A host that comes back after its user was purged gets a new admission, which ends the purge for good.
  const wasPurged = exchange.purges.against(log.lineage(chain.user)).length > 0
  if (isAdmitted(parts, host, actorOf(chain)) && !wasPurged) return
  const madeBy = maker && makerInGoodStanding(log, invite!, maker)
  // An expulsion that keeps an invite cannot list the admissions that it will lead to.
  const dependsOnMaker = madeBy !== undefined && madeBy !== '' && log.roster.upholds(madeBy, undefined)
  await admit(parts, identity(), {
    binding,
    invite: fromHex(invite!),
    maker: dependsOnMaker ? fromHex(madeBy) : undefined,
  })
}

/**
 * Sees to it that the roster ties this member to its present user, who can then expel it. That takes a statement at the
 * first start of a founder or of a host of format 1, and after `recover`.
 */
export async function admitSelf(parts: AdmissionParts): Promise<void> {
  const { exchange, self } = parts
  const { roster, settings } = exchange.log
  const identity = parts.identity()
  if (settings.open || isAdmitted(parts, self, actorOf(identity.chain))) return
  const earlier = roster
    .admissionsOfDevice(identity.device)
    .find(({ subject }) => roster.upholds(actorOf(subject!), undefined))
  if (earlier === undefined && (roster.claim !== undefined || settings.claim !== undefined)) return
  // A host of format 1 names the invite that it still has, so that its expulsion ends that.
  const invite = earlier === undefined && parts.ownInvite !== undefined ? fromHex(parts.ownInvite) : undefined
  const signer = { key: identity.key, chain: earlier?.subject ?? identity.chain }
  await admit(parts, signer, { binding: await bindingOf(parts), invite })
}

/** The statement that makes this node's user the first admin. Of those who have the ring key, only `hosts` stay. */
export function signClaim(
  { exchange, identity }: AdmissionParts,
  ringKey: PrivateKey,
  hosts: Host[],
): Promise<Statement> {
  const { log } = exchange
  const toUser = signLink(ringKey, 'successor', { key: fromHex(identity().user) })
  const kept = [
    ...hosts.flatMap((host) => log.roster.admissionsOf(host)),
    ...log.about(INVITES).filter(({ kind }) => kind === 'oldInvites'),
  ]
  const signer = identity().after(extendChain(startChain(ringKey.publicKey.raw), toUser))
  return exchange.sign(signer, { succession: true, keeps: kept.map(({ id }) => fromHex(id)) })
}

function isAdmitted({ exchange }: AdmissionParts, host: Host, actor: string): boolean {
  return exchange.log.roster.admissionsOf(host).some(({ subject }) => actorOf(subject!) === actor)
}

async function admit(
  { exchange, proofs }: AdmissionParts,
  by: Signer,
  fields: Omit<Admission, 'ringProof'>,
): Promise<void> {
  const admission = { ...fields, ringProof: await proofs.admit(fields.binding!.host) }
  await exchange.record([await exchange.sign(by, { admission })])
}
