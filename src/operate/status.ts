import { isLive } from '../chord/sighting.ts'
import { toHex } from '../ring/hash.ts'
import type { Status } from '../service/api.ts'
import { knownLosses } from './losses.ts'
import type { NodeCondition } from './api.ts'
import type { Session } from '../service/session.ts'
import { zonesOf } from './shape.ts'
import { versionStatus } from './versions.ts'

export function conditionOf({ replicator, dhash, errors, rpc }: Session): NodeCondition {
  const damage = replicator?.parts.holdings.damage
  return {
    damagedCopies: (damage?.copies ?? 0) + (damage?.lostEntries ?? 0),
    indexRebuilds: damage?.indexRebuilds ?? 0,
    indexUnrepaired: damage?.indexUnrepaired ?? false,
    clockOffsetMs: dhash.parts.clock.ownOffsetMs,
    backgroundErrors: errors.count,
    lastError: errors.last,
    nearConnectionLimit: rpc.connections().nearLimit,
  }
}

export function status(session: Session): Status {
  const { chord, keyring, engine, replicator, rpc } = session
  const { host } = chord.view.memberRecords
  const live = chord.view.table.hosts().filter(isLive)
  const room = replicator?.parts.holdings.room
  return {
    peerId: host,
    ring: toHex(keyring.invite.ring),
    role: replicator === undefined ? 'client' : 'member',
    phase: chord.self?.phase ?? (chord.introduced ? 'settled' : 'joining'),
    replicas: keyring.settings.replicas,
    open: keyring.open,
    members: live.length,
    full: live.flatMap(({ member }) => (member.full ? member.host : [])),
    zones: zonesOf(session),
    lost: chord.missing(),
    cutOff: chord.cutOff,
    addresses: session.addresses().map((address) => {
      const text = address.toString()
      return text.endsWith(host) ? text : `${text}/p2p/${host}`
    }),
    reach: session.reach.status(),
    storedBytes: engine.storedBytes,
    entries: engine.entryCount,
    capacityBytes: Number.isFinite(room?.capacityBytes) ? room!.capacityBytes : undefined,
    roomBytes: room?.stated,
    synced: replicator?.synced ?? true,
    repairedBytes: replicator?.repairedBytes ?? 0,
    sentBytes: rpc.sentBytes,
    connections: rpc.connections(),
    losses: knownLosses(session),
    ...conditionOf(session),
    ...versionStatus(session),
  }
}
