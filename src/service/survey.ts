import { parseCid, fromPrivate, ringIdOf } from '../blocks/cid.ts'
import type { Known } from '../chord/table.ts'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { decodeAddresses, pathOf } from '../net/addresses.ts'
import type { Method } from '../net/rpc.ts'
import { Author } from '../records/author.ts'
import { AREAS } from '../records/kind.ts'
import { fractionOf } from '../ring/id.ts'
import type { Host } from '../ring/member.ts'
import { Budget } from '../time/budget.ts'
import type { Ringstore } from './api.ts'
import { judge } from './health.ts'
import type { MemberInfo, Survey, Trace } from './operator-api.ts'
import { REPORT } from './operator-methods.ts'
import type { Session } from './session.ts'
import { shapeOf, zonesOf } from './shape.ts'

const HOSTS_AT_ONCE = 64

/** The replies of the hosts that answer. One that is known to be silent is not waited for. */
async function askEveryone<Reply>(
  { chord, keyring }: Session,
  method: Method<object, Reply>,
): Promise<Map<Host, Reply>> {
  if (keyring.role === 'guest') throw new NotAuthorizedError('A guest cannot look over the ring.')
  const slots = new Budget(HOSTS_AT_ONCE)
  const replies = new Map<Host, Reply>()
  const live = (await chord.members()).filter((member) => chord.health(member) === 'live')
  const outcomes = await Promise.allSettled(
    live.map((member) => slots.run(1, async () => replies.set(member.host, await chord.call(member, method, {})))),
  )
  const [first] = outcomes
  if (replies.size === 0 && first?.status === 'rejected' && first.reason instanceof NotAuthorizedError)
    throw first.reason
  return replies
}

export async function survey(session: Session): Promise<Survey> {
  const { chord, keyring, rpc } = session
  const reports = await askEveryone(session, REPORT)
  const { table } = chord.view
  const { shares, cramped } = shapeOf(session)

  function describe({ member, standing, missed }: Known): MemberInfo {
    const { host, zone, full = false, capacityBytes, phase } = member
    const connection = rpc.paths.best(host)
    return {
      peerId: host,
      self: member === chord.self,
      state: missed ? 'lost' : standing === 'silent' || phase === 'left' ? 'silent' : phase,
      zone,
      full,
      capacityBytes,
      positions: missed ? [] : member.positions.map(({ id }) => fractionOf(id)),
      share: shares.get(host) ?? 0,
      addresses: decodeAddresses(member.addresses).map(String),
      path: connection && pathOf(connection.remoteAddr),
      report: reports.get(host),
    }
  }

  const members = [...table.hosts(), ...table.goneHosts().filter(({ missed }) => missed)]
    .map(describe)
    .sort((a, b) => (a.peerId < b.peerId ? -1 : 1))
  const { replicas } = keyring.settings
  return {
    members,
    health: judge({ members, replicas, cutOff: chord.cutOff, cramped: cramped > 0, zones: zonesOf(session) }),
  }
}

export async function trace(session: Session, ...[target, options]: Parameters<Ringstore['trace']>): Promise<Trace> {
  const { cid, key } = Object(target) as { cid?: string; key?: string }
  if ((cid === undefined) === (key === undefined)) throw new InvalidInputError('Trace either a { cid } or a { key }.')
  const id =
    key === undefined
      ? ringIdOf(fromPrivate(parseCid(cid!)))
      : new Author(await session.sharedKeys(), (length) => new Uint8Array(length)).address(AREAS.user, key).id
  const { path, successors } = await session.chord.lookup(id, options?.signal)
  return {
    position: fractionOf(id),
    path: path.map(({ member, ms }) => ({ peerId: member.host, ms })),
    holders: session.dhash.parts.placement.holders(successors).map(({ host }) => host),
  }
}
