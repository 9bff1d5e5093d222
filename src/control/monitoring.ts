import { Gauge, Registry } from 'prom-client'
import { messageOf } from '../errors.ts'
import { GAUGES, RING_GAUGES, type Health, type Ringstore } from '../index.ts'
import { CachedAnswer } from '../web/cached-answer.ts'
import type { Handler } from '../web/listener.ts'
import { pollSurvey, type PolledSurvey } from '../web/survey.ts'
import { refuseWebPages } from './auth.ts'

interface Page {
  status: number
  type: string
  body: string
}

/** `/health` and `/metrics`. They need no token, and so give counts and verdicts, but no names. */
export function monitoring(node: () => Ringstore): Handler {
  const surveys = new CachedAnswer(async () => pollSurvey(node()))
  async function pageAt(url: string): Promise<Page> {
    const alone = new URLSearchParams(url.split('?')[1]).get('only') === 'serving'
    return (url.startsWith('/metrics') ? metrics : health)(node(), alone ? undefined : surveys)
  }

  return (request, response) => {
    const send = ({ status, type, body }: Page): void =>
      void response.writeHead(status, { 'content-type': type, 'cache-control': 'no-store' }).end(body)
    try {
      refuseWebPages(request)
    } catch (error) {
      return send(json(403, { error: messageOf(error) }))
    }
    void pageAt(request.url ?? '')
      .catch((error: unknown) => json(503, { ok: false, reason: messageOf(error) }))
      .then(send)
  }
}

/**
 * `/health` fails when this node cannot serve, or data is lost. A load balancer should mind only the first, and asks
 * `?only=serving`.
 */
async function health(node: Ringstore, surveys: CachedAnswer<PolledSurvey> | undefined): Promise<Page> {
  const verdict = await verdictOf(node, surveys)
  const { cutOff, offRoster, phase, members, lost, full, peerId, losses } = await node.status()
  // The verdict can be a minute old in a large ring, or missing, while this node hears of a loss at once.
  const heard = surveys !== undefined && losses.some(({ state }) => state === 'open')
  const loss = verdict?.state === 'lost' ? verdict.summary : heard ? 'Data may be lost. Run "losses".' : undefined
  const reason = offRoster ?? (cutOff ? 'This node reaches no majority of its neighbours.' : loss)
  return json(reason === undefined ? 200 : 503, {
    ok: reason === undefined,
    reason,
    state: heard ? 'lost' : (verdict?.state ?? 'unknown'),
    summary: loss ?? verdict?.summary,
    missingCopies: verdict?.missingCopies,
    lostArcs: verdict?.lostArcs,
    warnings: verdict && [...new Set(verdict.warnings.map(({ kind }) => kind))],
    phase,
    members,
    lost: lost.length,
    full: full.includes(peerId),
  })
}

/** The same verdict as `members` gives. A guest has none, nor has a node that has yet to join. */
async function verdictOf(
  node: Ringstore,
  surveys: CachedAnswer<PolledSurvey> | undefined,
): Promise<Health | undefined> {
  if (surveys === undefined || (await node.status()).members === 0) return undefined
  const { health } = await surveys.get()
  return health.state === 'unknown' ? undefined : health
}

async function metrics(node: Ringstore, surveys: CachedAnswer<PolledSurvey> | undefined): Promise<Page> {
  const verdict = await verdictOf(node, surveys)
  const status = await node.status()
  const registry = new Registry()
  const set = (name: string, help: string, value: number): void =>
    new Gauge({ name, help, registers: [registry] }).set(value)
  registry.setDefaultLabels({ ring: status.ring.slice(0, 16) })
  for (const [name, help, valueOf] of GAUGES) set(`ringstore_${name}`, help, valueOf(status))
  if (verdict !== undefined)
    for (const [name, help, valueOf] of RING_GAUGES) set(`ringstore_${name}`, help, valueOf(verdict))
  const { rss, heapUsed } = process.memoryUsage()
  const { user, system } = process.cpuUsage()
  set('process_resident_memory_bytes', 'The memory that the node takes', rss)
  set('process_cpu_seconds', 'The processor time that it has used', (user + system) / 1e6)
  set('nodejs_heap_size_used_bytes', 'Its JavaScript heap, garbage included', heapUsed)
  set('nodejs_active_resources', 'Its sockets, timers and other handles', process.getActiveResourcesInfo().length)
  return { status: 200, type: registry.contentType, body: await registry.metrics() }
}

function json(status: number, value: object): Page {
  return { status, type: 'application/json', body: `${JSON.stringify(value)}\n` }
}
