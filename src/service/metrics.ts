import type { Metrics } from '@libp2p/interface'
import type { Status } from './api.ts'

type Figure = [name: string, help: string, valueOf: (status: Status) => number]

/** Each gauge's name after `ringstore_`, its help, and its value. */
export const GAUGES: Figure[] = [
  ['members', 'Live hosts that this node knows', ({ members }) => members],
  ['lost_hosts', 'Hosts that this node misses', ({ lost }) => lost.length],
  ['cut_off', '1 while this node reaches no majority of its neighbours', ({ cutOff }) => Number(cutOff)],
  ['stored_bytes', 'What this node holds for the ring', ({ storedBytes }) => storedBytes],
  ['entries', 'The blocks and records that it holds', ({ entries }) => entries],
  ['room_bytes', 'What is left for new data', ({ roomBytes }) => roomBytes ?? Infinity],
  ['full_hosts', 'Hosts that have no room for new data', ({ full }) => full.length],
  ['repairing', '1 while it may lack some of its share', (s) => Number(!s.synced || s.phase !== 'settled')],
  ['zone_exposed_ratio', 'The part of the data with all its copies in one zone', ({ zones }) => zones?.exposed ?? 0],
  ['repaired_bytes', 'What it has fetched, since it started, to restore or take over copies', (s) => s.repairedBytes],
  ['sent_bytes', 'What it has sent to other nodes since it started', ({ sentBytes }) => sentBytes],
]

/** Reports through the host's metrics, labelled by ring. `status` gives nothing while the service is stopped. */
export function registerMetrics(metrics: Metrics, status: () => Status | undefined): void {
  for (const [name, help, valueOf] of GAUGES) {
    metrics.registerMetricGroup(`ringstore_${name}`, {
      label: 'ring',
      help,
      calculate() {
        const now = status()
        return now === undefined ? {} : { [now.ring.slice(0, 16)]: valueOf(now) }
      },
    })
  }
}
