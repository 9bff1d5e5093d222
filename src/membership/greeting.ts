// The first call that a node makes to an address. The reply says which member is there, and carries the keys that the
// caller's invite entitles it to.

import type { Multiaddr } from '@multiformats/multiaddr'
import { KEY_BYTES } from '../access/cipher.ts'
import type { Keyring } from '../access/keyring.ts'
import { originOf } from '../access/origin.ts'
import { GreetReply, GreetRequest } from '../access/pb/access.ts'
import type { Chord } from '../chord/chord.ts'
import { NotAuthorizedError } from '../errors.ts'
import { KiB } from '../limits.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import { wireAddress } from '../net/method-codes.ts'
import { UnreachableError, type Method } from '../net/rpc.ts'
import type { Member, MemberRecords } from '../ring/member.ts'

const GREET: Method<GreetRequest, GreetReply> = {
  ...wireAddress('chord', 'greet'),
  role: 'guest',
  request: GreetRequest,
  reply: GreetReply,
  maxRequestBytes: KiB,
  maxReplyBytes: 16 * KiB,
}

export function serveGreetings({
  chord,
  keyring,
  rpc,
}: {
  chord: Pick<Chord, 'peers' | 'self'>
  keyring: Keyring
  rpc: Pick<Libp2pRpc, 'paths'>
}): void {
  chord.peers.handle(GREET, async ({ wantsKey }, { host, role, quotaEachBytes }) => {
    if (wantsKey && role !== 'member') throw new NotAuthorizedError(`A ${role} invite does not lead to the ring key.`)
    const connection = quotaEachBytes === undefined ? undefined : rpc.paths.best(host)
    return {
      record: chord.self!.record,
      key: wantsKey ? keyring.seed : undefined,
      sharedSeed: role === 'guest' ? undefined : keyring.sharedSeed,
      visa: connection && (await keyring.issueVisa(host, originOf(connection.remoteAddr)?.address ?? 'unknown')),
    }
  })
}

/** Finds out which member is at an address, and takes the ring key from it if this node is due one. */
export async function greet(
  rpc: Libp2pRpc,
  keyring: Keyring,
  memberRecords: MemberRecords,
  addresses: Multiaddr[],
): Promise<Member> {
  const wantsKey = keyring.role === 'member' && keyring.seed === undefined
  const { host, reply } = await rpc.callAt(addresses, GREET, { wantsKey })
  const [member] = await memberRecords.open([reply.record])
  if (member?.host !== host) throw new UnreachableError("showed another host's record")
  if (wantsKey) await keyring.takeRingKey(reply.key ?? new Uint8Array(0))
  else if (keyring.role !== 'guest' && reply.sharedSeed?.length !== KEY_BYTES)
    throw new UnreachableError('gave no key to the shared space')
  keyring.sharedSeed ??= reply.sharedSeed && Uint8Array.from(reply.sharedSeed)
  keyring.visa ??= reply.visa && Uint8Array.from(reply.visa)
  // Only now can the member's name be read.
  return (await memberRecords.open([reply.record]))[0]!
}
