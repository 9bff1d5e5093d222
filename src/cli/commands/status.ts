import type { Command } from 'commander'
import type { Status } from '../../index.ts'
import type { Context } from '../context.ts'
import { counted, shownName, shownQuota, shownSize } from '../output.ts'

const REACHED: Record<Status['reach']['state'], string> = {
  direct: 'directly',
  relayed: 'through these relays, as it cannot be dialled',
  unreachable: 'only by the members that it dials; run "ringstore doctor"',
  unchecked: 'not checked yet, as no member on another machine has tried',
  client: 'not at all, as a client only dials out',
}

export function statusCommand(program: Command, context: Context): void {
  program
    .command('status')
    .summary('show the node and what it knows of its ring')
    .description(
      'Shows the node, how it is reached, the number of live hosts, the hosts that it misses, and its own counters.',
    )
    .action(async () => {
      const client = await context.connect()
      const status = { ...(await client.call('status', {}, context.signal)), http: client.access.url }
      await context.result(status, linesFor(status, context.dataDir))
    })
}

function linesFor(
  status: Status & { http: string; s3?: string; webdav?: string; sites?: string },
  dataDir: string,
): string[] {
  const { reach } = status
  const { direct, webrtc, relayed } = reach.connections
  const rows: Array<[string, ...string[]]> = [
    ['Peer', status.peerId],
    ['Ring', status.ring],
    ['State', `${status.role}, ${status.phase}${status.cutOff ? ', cut off from most of its ring' : ''}`],
    [
      'Members',
      `${status.members} live; the ring keeps ${counted(status.replicas, 'copy', 'copies')}${status.open ? ', and is open to anyone' : ''}`,
    ],
    ['Zones', ...zoneLines(status)],
    ['Reached', REACHED[reach.state], ...reach.relays],
    ['Connected', `to ${direct} directly, ${webrtc} over WebRTC, ${relayed} through relays`],
    ['Lost', ...(status.lost.length === 0 ? ['none'] : status.lost)],
    ['Full', ...status.full.map((peerId) => (peerId === status.peerId ? 'this host' : peerId))],
    ['Stored', storedLine(status)],
    ['Repaired', `${shownSize(status.repairedBytes)} since it started`],
    ['Sent', `${shownSize(status.sentBytes)} since it started`],
    ['Addresses', ...status.addresses],
    ['HTTP', status.http],
    ['S3', status.s3 ?? 'none'],
    ['WebDAV', status.webdav ?? 'none'],
    ['Sites', status.sites ?? 'none'],
    ['Data', dataDir],
  ]
  return rows.flatMap(([label, ...values]) =>
    values.map((value, index) => (index === 0 ? label : '').padEnd(11) + shownName(value)),
  )
}

function storedLine({ storedBytes, capacityBytes, roomBytes }: Status): string {
  const capacity = capacityBytes === undefined ? '' : ` of ${shownQuota(capacityBytes)}`
  return (
    shownSize(storedBytes) + capacity + (roomBytes === undefined ? '' : `, with room for ${shownSize(roomBytes)} more`)
  )
}

function zoneLines({ zones }: Status): string[] {
  if (zones === undefined) return []
  const names = Object.entries(zones.hosts).map(
    ([zone, hosts]) => `${zone} (${hosts}${zone === zones.own ? ', with this host' : ''})`,
  )
  return [names.sort().join(', '), zones.warning ?? 'Losing any one of them loses nothing.']
}
