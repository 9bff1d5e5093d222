// How a machine gets into a claimed ring. It stands in for the credentials and the greeting, which are libp2p's business,
// and leaves the rest to the shipped code.

import type { Pass } from '../access/grant.ts'
import { RING } from '../access/log/access-log.ts'
import { Binding } from '../access/pb/authority.ts'
import { bindingOf, sponsor } from '../membership/admission.ts'
import type { InviteBook } from '../membership/invite-book.ts'
import type { NodeAccess } from '../membership/node-access.ts'
import { wireAddress } from '../net/method-codes.ts'
import { UnreachableError, type Method } from '../net/rpc.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { Host, Member } from '../ring/member.ts'
import type { Endpoint } from './network.ts'

/** What this needs of a machine's process. */
interface Process {
  endpoint: Endpoint
  access: NodeAccess
  inviteBook: InviteBook | undefined
}

const INVITE_ID_BYTES = 8

const GREET: Method<{ binding?: Binding | undefined }, object> = {
  ...wireAddress('chord', 'greet'),
  role: 'guest',
  request: {
    encode: ({ binding }) => (binding === undefined ? new Uint8Array(0) : Binding.encode(binding)),
    decode: (bytes) => ({ binding: bytes.length === 0 ? undefined : Binding.decode(bytes) }),
  },
  reply: { encode: () => new Uint8Array(0), decode: () => ({}) },
  maxRequestBytes: Infinity,
  maxReplyBytes: 0,
}

export function serveGreetings({ endpoint, access }: Pick<Process, 'endpoint' | 'access'>): void {
  endpoint.handle(GREET, async ({ binding }, caller) => {
    if (binding !== undefined) await sponsor(access, binding, caller)
    return {}
  })
}

/** Has a member list a new invite. It never ends if that member stops first. */
export async function invite(
  { inviteBook, access }: Process,
  { host, client }: { host: Host; client: boolean },
): Promise<Pass> {
  const maker = access.identity().device
  const terms = { invite: toHex(sha256(host, maker).subarray(0, INVITE_ID_BYTES)), maker, expiresAtMs: Infinity }
  const unused = { bearer: new Uint8Array(0), claim: undefined, replicas: 0, repairDelayMs: 0 }
  await inviteBook!.add({ ...terms, ...unused, role: client ? 'writer' : 'member' }, host)
  return { ...terms, role: 'writer' }
}

/** Shows an invite to a member, and reads the access log from it. A host is then on the roster. */
export async function greet({ endpoint, access }: Process, member: Member, pass: Pass): Promise<void> {
  const { isMember } = access.exchange
  endpoint.pass = pass
  await endpoint.call(member, GREET, { binding: isMember ? await bindingOf(access) : undefined })
  if (isMember) endpoint.pass = undefined
  await access.exchange.readFrom(member, isMember ? [] : [RING])
  if (access.doorkeeper.standingOf(member.host) !== 'member') throw new UnreachableError('is not on the roster')
}
