// The first call that a node makes to an address. The reply says which member is there, and carries the keys that the
// caller's invite entitles it to.

import type { Multiaddr } from '@multiformats/multiaddr'
import { KEY_BYTES } from '../access/cipher.ts'
import type { Keyring } from '../access/keyring.ts'
import { RING } from '../access/log/access-log.ts'
import { originOf } from '../access/origin.ts'
import { GreetReply, GreetRequest } from '../access/pb/access.ts'
import { Binding } from '../access/pb/authority.ts'
import { decoding } from '../access/signatures.ts'
import type { Chord } from '../chord/chord.ts'
import { NotAuthorizedError } from '../errors.ts'
import { KiB } from '../limits.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import { wireAddress } from '../net/method-codes.ts'
import { UnreachableError, type Method } from '../net/rpc.ts'
import type { Member } from '../ring/member.ts'
import { bindingOf, sponsor, type AdmissionParts } from './admission.ts'
import type { NodeAccess } from './node-access.ts'

const GREET: Method<GreetRequest, GreetReply> = {
  ...wireAddress('chord', 'greet'),
  role: 'guest',
  request: GreetRequest,
  reply: GreetReply,
  // Room for an RSA host key and its signature.
  maxRequestBytes: 4 * KiB,
  maxReplyBytes: 16 * KiB,
}

export function serveGreetings({
  chord,
  keyring,
  rpc,
  access,
}: {
  chord: Pick<Chord, 'peers' | 'self'>
  keyring: Keyring
  rpc: Pick<Libp2pRpc, 'paths'>
  access: AdmissionParts
}): void {
  chord.peers.handle(GREET, async ({ binding }, caller) => {
    const { host, role, mayJoin, quotaEachBytes } = caller
    if (binding !== undefined && mayJoin !== true)
      throw new NotAuthorizedError(`A ${role} invite does not lead to the ring key.`)
    if (binding !== undefined && !keyring.open)
      await sponsor(
        access,
        decoding('The greeting', () => Binding.decode(binding)),
        caller,
      )
    const connection = quotaEachBytes === undefined ? undefined : rpc.paths.best(host)
    return {
      record: chord.self!.record,
      key: binding && keyring.seed,
      sharedSeed: role === 'guest' ? undefined : keyring.sharedSeed,
      visa: connection && (await keyring.issueVisa(host, originOf(connection.remoteAddr)?.address ?? 'unknown')),
    }
  })
}

export interface GreetingParts {
  rpc: Libp2pRpc
  keyring: Keyring
  chord: Pick<Chord, 'view'>
  access: NodeAccess
}

/** Whether this node has to ask to be put on the roster: it is a new member, or one that has fallen off. */
export function hasToApply({ keyring, access }: Pick<GreetingParts, 'keyring' | 'access'>): boolean {
  return keyring.role === 'member' && (keyring.seed === undefined || access.doorkeeper.ownTrouble !== undefined)
}

/** Finds out which member is at an address. If this node has to apply, it shows `invited`, and takes the ring key. */
export async function greet(parts: GreetingParts, addresses: Multiaddr[], invited: Keyring): Promise<Member> {
  const { rpc, keyring, chord, access } = parts
  const applies = hasToApply(parts)
  const binding = applies ? Binding.encode(await bindingOf(access)) : undefined
  const credential = applies ? await invited.inviteCredential(access.self) : undefined
  const { host, reply } = await rpc.callAt(addresses, GREET, { binding }, credential)
  const [member] = await chord.view.memberRecords.open([reply.record])
  if (member?.host !== host) throw new UnreachableError("showed another host's record")
  if (applies) await keyring.takeRingKey(reply.key ?? new Uint8Array(0))
  else if (keyring.role !== 'guest' && reply.sharedSeed?.length !== KEY_BYTES)
    throw new UnreachableError('gave no key to the shared space')
  keyring.sharedSeed ??= reply.sharedSeed && Uint8Array.from(reply.sharedSeed)
  keyring.visa ??= reply.visa && Uint8Array.from(reply.visa)
  await access.exchange.readFrom(member, keyring.role === 'member' ? [] : [RING])
  if (access.doorkeeper.standingOf(host) !== 'member') throw new UnreachableError('is not on the roster')
  // Only now can the member's name be read.
  return (await chord.view.memberRecords.open([reply.record]))[0]!
}
