import { isLive } from '../chord/sighting.ts'
import { toHex } from '../ring/hash.ts'
import type { Status } from './api.ts'
import type { NodeCondition } from './api.ts'
import { knownLosses } from './losses.ts'
import type { NodeParts } from './node-parts.ts'
import { isChangingReplicas, zonesOf } from './shape.ts'
import { versionStatus } from './versions.ts'

export function conditionOf({
  replicator,
  clock,
  errors,
  rpc,
}: NodeParts<'replicator' | 'clock' | 'errors' | 'rpc'>): NodeCondition {
  const damage = replicator?.holdings.damage
  return {
    damagedCopies: (damage?.copies ?? 0) + (damage?.lostEntries ?? 0),
    indexRebuilds: damage?.indexRebuilds ?? 0,
    indexUnrepaired: damage?.indexUnrepaired ?? false,
    clockOffsetMs: clock.ownOffsetMs,
    backgroundErrors: errors.count,
    lastError: errors.last,
    nearConnectionLimit: rpc.connections().nearLimit,
  }
}

function namesOf({ chord }: NodeParts<'chord'>, hosts: string[]): Status['names'] {
  const names: Status['names'] = {}
  for (const host of hosts) {
    const name = chord.view.table.get(host)?.member.name
    if (name !== undefined) names[host] = name
  }
  return names
}

export function status(
  node: NodeParts<
    | 'name'
    | 'access'
    | 'chord'
    | 'keyring'
    | 'placement'
    | 'clock'
    | 'engine'
    | 'rpc'
    | 'reach'
    | 'errors'
    | 'replicator'
    | 'registers'
  >,
): Status {
  const { access, chord, keyring, engine, replicator, rpc } = node
  const { host } = chord.view.memberRecords
  const live = chord.view.table.hosts().filter(isLive)
  const room = replicator?.holdings.room
  const full = live.flatMap(({ member }) => (member.full ? member.host : []))
  const [lost, losses, reach] = [chord.missing(), knownLosses(node), node.reach.status()]
  const mentioned = [...lost, ...full, ...losses.flatMap(({ hosts }) => hosts), ...reach.relays]
  return {
    peerId: host,
    name: node.name,
    names: namesOf(node, mentioned),
    ring: toHex(keyring.invite.ring),
    role: replicator === undefined ? 'client' : 'member',
    phase: chord.self?.phase ?? (chord.ownStatus.introduced ? 'settled' : 'joining'),
    replicas: node.placement.replicas,
    changingReplicas: isChangingReplicas(node),
    regrouping: node.registers?.upkeep.settled === false,
    open: keyring.open,
    members: live.length,
    full,
    zones: zonesOf(node),
    lost,
    cutOff: chord.cutOff,
    offRoster: access.doorkeeper.ownTrouble,
    purged: access.exchange.purges.warningFor(access.identity().user),
    unclaimed: !keyring.open && access.doorkeeper.isUnclaimed,
    addresses: node.reach.addresses().map((address) => {
      const text = address.toString()
      return text.endsWith(host) ? text : `${text}/p2p/${host}`
    }),
    reach,
    storedBytes: Math.max(0, engine.storedBytes - (node.registers?.storedBytes ?? 0)),
    entries: engine.entryCount,
    capacityBytes: Number.isFinite(room?.capacityBytes) ? room!.capacityBytes : undefined,
    roomBytes: room?.stated,
    synced: replicator?.synced ?? true,
    repairedBytes: replicator?.repairedBytes ?? 0,
    sentBytes: rpc.sentBytes,
    connections: rpc.connections(),
    losses,
    ...conditionOf(node),
    ...versionStatus(node),
  }
}
