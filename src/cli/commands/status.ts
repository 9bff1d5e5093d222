import type { Command } from 'commander'
import type { Health, Status } from '../../index.ts'
import { SECOND_MS } from '../../limits.ts'
import { counted, hostLabel } from '../../words.ts'
import type { Context } from '../context.ts'
import { shownName, shownQuota, shownSize } from '../output.ts'

/** A host that has just frozen holds a survey up, and the rest of the status should not wait long for that. */
const SURVEY_WAIT_MS = 5 * SECOND_MS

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
      'Shows the node, whether data is safe, how it is reached, the number of live hosts, the hosts that it misses, and its own counters.',
    )
    .action(async () => {
      const client = await context.connect()
      const status = { ...(await client.call('status', {}, context.signal)), http: client.access.url }
      const shown = {
        ...status,
        health: status.members === 0 ? undefined : await askHealth(context),
      }
      await context.result(shown, linesFor(shown, context))
    })
}

/** The ring's verdict, or nothing if it cannot be had soon. */
export async function askHealth(context: Context): Promise<Health | undefined> {
  const client = await context.connect()
  try {
    const signal = AbortSignal.any([context.signal, AbortSignal.timeout(SURVEY_WAIT_MS)])
    return (await client.call('survey', {}, signal)).health
  } catch {
    context.signal.throwIfAborted()
    return undefined
  }
}

function linesFor(
  status: Status & { health: Health | undefined; http: string; s3?: string; webdav?: string; sites?: string },
  context: Context,
): string[] {
  const { reach } = status
  const { direct, webrtc, relayed } = reach.connections
  const label = (host: string): string => hostLabel({ host, name: status.names[host] }, 'full')
  const rows: Array<[string, ...string[]]> = [
    ['Name', status.name ?? 'none; "start --name" gives one'],
    ['Peer', status.peerId],
    ['Ring', status.ring],
    ['State', stateOf(status)],
    [
      'Members',
      `${status.members} live; the ring ${status.changingReplicas ? 'is changing to' : 'keeps'} ${counted(status.replicas, 'copy', 'copies')}${status.open ? ', and is open to anyone' : ''}`,
    ],
    ['Health', ...healthLines(status.health, status).map((line) => context.withFlags(line))],
    ['Zones', ...zoneLines(status).map((line) => context.withFlags(line))],
    ['Reached', REACHED[reach.state], ...reach.relays.map(label)],
    ['Connected', `to ${direct} directly, ${webrtc} over WebRTC, ${relayed} through relays`],
    ['Lost', ...(status.lost.length === 0 ? ['none'] : status.lost.map(label))],
    ['Full', ...status.full.map((peerId) => (peerId === status.peerId ? 'this host' : label(peerId)))],
    ['Stored', storedLine(status)],
    ['Repaired', `${shownSize(status.repairedBytes)} since it started`],
    ['Sent', `${shownSize(status.sentBytes)} since it started`],
    ['Addresses', ...status.addresses],
    ['HTTP', status.http],
    ['S3', status.s3 ?? 'none'],
    ['WebDAV', status.webdav ?? 'none'],
    ['Sites', status.sites ?? 'none'],
    ['Data', context.dataDir],
  ]
  return rows.flatMap(([label, ...values]) =>
    values.map((value, index) => (index === 0 ? label : '').padEnd(11) + shownName(value)),
  )
}

function stateOf({ role, phase, cutOff, offRoster }: Status): string {
  if (offRoster !== undefined) return 'shut out of its ring'
  return `${role}, ${phase}${cutOff ? ', cut off from most of its ring' : ''}`
}

function healthLines(health: Health | undefined, { losses, offRoster }: Status): string[] {
  if (offRoster !== undefined) return [offRoster]
  if (health !== undefined) return [health.summary, ...health.warnings.map(({ text }) => text)]
  if (losses.some(({ state }) => state === 'open')) return ['Data may be lost. Run "ringstore losses".']
  return ['not known; "ringstore members" says why']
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
