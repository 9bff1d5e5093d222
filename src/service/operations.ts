import { checkDuration, ROLES } from '../access/grant.ts'
import { formatInvite } from '../access/invite.ts'
import { isLive } from '../chord/sighting.ts'
import { InvalidInputError, NotAuthorizedError, UnavailableError } from '../errors.ts'
import { MAX_ADDRESSES, MEMBER_INVITE_MS } from '../limits.ts'
import { decodeAddresses, isBehindRelays, relayOf } from '../net/addresses.ts'
import { toHex } from '../ring/hash.ts'
import type { Member } from '../ring/member.ts'
import { sample, systemClock } from '../time/clock.ts'
import type { InviteOptions, Status } from './api.ts'
import type { Session } from './session.ts'

/** An invite names this many members, so that it outlasts the one that made it. */
const INVITE_HOSTS = 4

export async function invite(
  { chord, keyring }: Session,
  { role = 'member', expiresInMs }: InviteOptions,
): Promise<string> {
  if (!ROLES.includes(role))
    throw new InvalidInputError(`An invite's role is ${ROLES.join(' or ')}, not ${JSON.stringify(role)}.`)
  if (expiresInMs !== undefined) checkDuration("An invite's lifetime", expiresInMs)
  const others = chord.view.table.hosts().filter((known) => isLive(known) && known.member !== chord.self)
  const members = [chord.self ?? [], sample(systemClock, others, others.length).map(({ member }) => member)].flat()
  const hidden = (member: Member): number => Number(member.addresses.length === 0 || isBehindRelays(member))
  const addresses = members
    .sort((a, b) => hidden(a) - hidden(b))
    .slice(0, INVITE_HOSTS)
    .flatMap((member) => doorsOf(member, chord))
  if (addresses.length === 0) throw new UnavailableError('This node knows no member that listens on any address.')
  const expiresAtMs = Date.now() + (expiresInMs ?? (role === 'member' ? MEMBER_INVITE_MS : Infinity))
  return formatInvite(await keyring.issue({ role, expiresAtMs }, addresses.slice(0, 2 * MAX_ADDRESSES)))
}

/** A ring's relays serve nobody who is not yet admitted, so of the circuits only those through other relays are of use. */
function doorsOf({ addresses, host }: Member, { view }: Session['chord']): Uint8Array[] {
  return decodeAddresses(addresses).flatMap((address) => {
    const relay = relayOf(address)
    if (relay === undefined) return [address.bytes]
    return view.table.get(relay.host) === undefined ? [address.encapsulate(`/p2p/${host}`).bytes] : []
  })
}

export function status(session: Session): Status {
  const { chord, keyring, engine, replicator, rpc } = session
  const { host } = chord.view.notary
  return {
    peerId: host,
    ring: toHex(keyring.invite.ring),
    role: replicator === undefined ? 'client' : 'member',
    phase: chord.self?.phase ?? (chord.introduced ? 'settled' : 'joining'),
    replicas: keyring.settings.replicas,
    members: chord.view.table.hosts().filter(isLive).length,
    lost: chord.missing(),
    cutOff: chord.cutOff,
    addresses: session.addresses().map((address) => {
      const text = address.toString()
      return text.endsWith(host) ? text : `${text}/p2p/${host}`
    }),
    reach: session.reach.status(),
    storedBytes: engine.storedBytes,
    repairedBytes: replicator?.repairedBytes ?? 0,
    sentBytes: rpc.sentBytes,
  }
}

export async function forget({ chord }: Session, target: string): Promise<string[]> {
  if (chord.self === undefined)
    throw new NotAuthorizedError('Only a member can give up on a host, and this node is a client.')
  const host = String(target).trim()
  if (host === 'lost') return chord.forget(chord.missing())
  const forgotten = host === chord.self.host ? [] : await chord.forget([host])
  if (forgotten.length > 0) return forgotten
  throw new InvalidInputError(`${host} is alive. To take it out of the ring, run "leave" on it.`)
}
