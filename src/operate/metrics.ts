import type { Metrics } from '@libp2p/interface'
import { systemClock } from '../time/clock.ts'
import type { Status } from './api.ts'
import type { Health, Survey } from './api.ts'
import { extentOf } from './losses.ts'

/**
 * A survey calls every host, so scrapes reuse the last one for this long per host. That keeps a ring of any size to 20
 * calls a second on average.
 */
const SURVEY_GAP_PER_HOST_MS = 50

type Figure<Source> = [name: string, help: string, valueOf: (source: Source) => number]

/** Each gauge's name after `ringstore_`, its help, and its value. */
export const GAUGES: Figure<Status>[] = [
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
  ['lost_arcs', 'Arcs that may have lost every copy, until that is acknowledged', (s) => extentOf(s.losses).arcs],
  ['damaged_copies', 'Its copies that were found damaged or gone since it started', (s) => s.damagedCopies],
  ['background_errors', 'Its errors in background work since it started', (s) => s.backgroundErrors],
  ['clock_offset_seconds', "How far its clock is ahead of the ring's time", (s) => s.clockOffsetMs / 1000],
]

/** Likewise, for the figures that take a survey of the ring. */
export const RING_GAUGES: Figure<Health>[] = [
  ['missing_copies', 'About how many copies the whole ring is short of', ({ missingCopies }) => missingCopies],
  ['at_risk', '1 while data is lost or at risk', ({ state }) => Number(state === 'lost' || state === 'at-risk')],
]

/** Reports through the host's metrics, labelled by ring. `status` gives nothing while the service is stopped. */
export function registerMetrics(
  metrics: Metrics,
  status: () => Status | undefined,
  node: { survey(): Promise<Survey> },
): void {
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

  // A node that cannot make a survey, such as a guest, reports none of the ring's gauges.
  let latest: Promise<Health | undefined> | undefined
  let staleAt = -Infinity
  function health(hosts: number): Promise<Health | undefined> | undefined {
    if (systemClock.now() < staleAt) return latest
    staleAt = Infinity
    return (latest = node
      .survey()
      .then(
        (survey) => survey.health,
        () => undefined,
      )
      .finally(() => (staleAt = systemClock.now() + hosts * SURVEY_GAP_PER_HOST_MS)))
  }
  for (const [name, help, valueOf] of RING_GAUGES) {
    metrics.registerMetricGroup(`ringstore_${name}`, {
      label: 'ring',
      help,
      async calculate() {
        const now = status()
        const verdict = now === undefined || now.members === 0 ? undefined : await health(now.members)
        return verdict === undefined ? {} : { [now!.ring.slice(0, 16)]: valueOf(verdict) }
      },
    })
  }
}
