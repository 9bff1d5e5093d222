import type { Status } from '../../index.ts'
import { counted, hostLabel } from '../../words.ts'
import type { Finding } from './finding.ts'

const MAX_HOSTS_NAMED = 5

/** What a running node's status means for its operator. */
export function examineNode(status: Status): Finding[] {
  return [membership(status), reachability(status), ...detours(status), ...room(status), ...zones(status)]
}

function room({ full, peerId, members, replicas }: Status): Finding[] {
  if (full.length === 0) return []
  const which = full.includes(peerId)
    ? 'This host is full'
    : `${counted(full.length, 'host')} of the ring ${full.length === 1 ? 'is' : 'are'} full`
  const enough = members - full.length >= replicas
  return [
    {
      level: enough ? 'note' : 'problem',
      text: enough
        ? `${which}, and others take its new copies.`
        : `${which}, so new data cannot have all of its copies.`,
      advice:
        'Remove data with "rm" and then "gc", add a host, or raise --capacity. "usage" shows what takes the room.',
    },
  ]
}

function zones(status: Status): Finding[] {
  return status.zones?.warning === undefined ? [] : [{ level: 'note', text: status.zones.warning }]
}

function membership({ name, names, role, members, lost, cutOff, ring, otherVersions }: Status): Finding {
  const text = `This node${name === undefined ? '' : `, ${name},`} is a ${role} of ring ${ring.slice(0, 12)}, and knows ${counted(members, 'live member')}.`
  if (lost.length === 0 && !cutOff) return { level: 'ok', text }
  const some = lost.slice(0, MAX_HOSTS_NAMED).map((host) => hostLabel({ host, name: names[host] }))
  const missing = `Missing: ${some.join(', ')}${lost.length > some.length ? ' and others' : ''}.`
  return {
    level: cutOff ? 'problem' : 'note',
    text: `${text} It misses ${counted(lost.length, 'host')}${cutOff ? ', and is cut off from most of its ring' : ''}.${lost.length > 0 ? ` ${missing}` : ''}`,
    advice:
      otherVersions.length > 0
        ? 'Some of them run another version of Ringstore. Finish the upgrade.'
        : 'Check that those hosts are running, and that this machine is online. "status" lists them. If all have moved, ' +
          'start this node with --bootstrap and the address of one. If they are gone for good, run "forget --lost".',
  }
}

function reachability(status: Status): Finding {
  const { state, relays } = status.reach
  if (state === 'client') return { level: 'ok', text: 'A client only dials out, so nobody needs to reach it.' }
  if (state === 'direct')
    return { level: 'ok', text: 'Other members have dialled this node, so it is reached directly.' }
  if (state === 'unchecked') {
    return {
      level: 'note',
      text: onlyLoopback(status)
        ? 'This node listens only on loopback, so no other machine can dial it.'
        : 'No member on another machine has tried to dial this node yet.',
      advice: onlyLoopback(status)
        ? 'To let others in, start it with --listen /ip4/0.0.0.0/tcp/4737.'
        : `If others cannot join, open TCP ${portsOf(status)} in its firewall. If its public address is not among those ` +
          'in "status", as on many cloud machines, give it with --announce and make a new invite.',
    }
  }
  const [cause, cure] = whyHidden(status)
  if (state === 'relayed') {
    return {
      level: 'ok',
      text: `${cause} It is reached through ${relays.length > 0 ? counted(relays.length, 'relay') : 'a relay outside the ring'}, and is a full member.`,
      advice: `Nothing needs doing. To have it reached directly, ${cure}.`,
    }
  }
  return {
    level: 'problem',
    text: `${cause} No member relays for it, so only the members that it dials can reach it.`,
    advice: status.open
      ? `An open ring has no relays, so ${cure}, or join with a writer invite.`
      : `A ring needs one running member that all others can dial. Start one, or ${cure}.`,
  }
}

function whyHidden(status: Status): [cause: string, cure: string] {
  const seen = status.reach.observedAddress
  const listen = 'start it with --listen /ip4/0.0.0.0/tcp/4737'
  if (directAddresses(status).length === 0) return ['This node listens on no address.', listen]
  if (onlyLoopback(status)) return ['This node listens only on loopback.', listen]
  const ports = portsOf(status)
  if (directAddresses(status).some((address) => address.includes(`/${seen}/`))) {
    return [`A member could not dial this node at ${seen}, so a firewall is in the way.`, `open TCP ${ports} in it`]
  }
  return [
    `Others see this machine as ${seen}, which is not one of its addresses, and could not dial it. It is behind a NAT, or announces a wrong address.`,
    `forward TCP ${ports} to it on the router, or correct --announce`,
  ]
}

function detours({ role, reach }: Status): Finding[] {
  const { relayed } = reach.connections
  if (relayed === 0) return []
  const text = `It talks to ${counted(relayed, 'member')} through relays, which works but uses the relays' bandwidth.`
  if (role === 'client' || reach.state === 'direct') return [{ level: 'note', text }]
  const advice = reach.webrtc
    ? 'WebRTC has found no direct path. Either a NAT picks a new port for each peer, or UDP is blocked. Check that the ' +
      'relays accept UDP on the number of their TCP port, or name a STUN server with --stun.'
    : 'WebRTC could not be loaded, so no direct path was tried. Install Ringstore again with its optional dependencies.'
  return [{ level: 'note', text, advice }]
}

function directAddresses({ addresses }: Status): string[] {
  return addresses.filter((address) => !address.includes('/p2p-circuit'))
}

function onlyLoopback(status: Status): boolean {
  return directAddresses(status).every((address) => /^\/(ip4\/127\.|ip6\/::1\/)/.test(address))
}

function portsOf(status: Status): string {
  const ports = new Set(directAddresses(status).flatMap((address) => /\/tcp\/(\d+)/.exec(address)?.[1] ?? []))
  return `${ports.size === 1 ? 'port' : 'ports'} ${[...ports].join(' and ')}`
}
