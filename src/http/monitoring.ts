import { Gauge, Registry } from 'prom-client'
import { messageOf } from '../errors.ts'
import { GAUGES, type Ringstore } from '../index.ts'
import { refuseWebPages } from './access.ts'
import type { Handler } from './listener.ts'

interface Page {
  status: number
  type: string
  body: string
}

/** `/health` and `/metrics`. They need no token, and so tell of nothing but this node's own counters. */
export function monitoring(node: () => Ringstore): Handler {
  return (request, response) => {
    const send = ({ status, type, body }: Page): void =>
      void response.writeHead(status, { 'content-type': type, 'cache-control': 'no-store' }).end(body)
    try {
      refuseWebPages(request)
    } catch (error) {
      return send(json(403, { error: messageOf(error) }))
    }
    void (request.url?.startsWith('/metrics') === true ? metrics(node) : health(node))
      .catch((error: unknown) => json(503, { ok: false, reason: messageOf(error) }))
      .then(send)
  }
}

/** Whether this node can serve. Whether the ring's data has its copies takes a call to every host, which `members` makes. */
async function health(node: () => Ringstore): Promise<Page> {
  const { cutOff, phase, members, lost, full, peerId } = await node().status()
  const reason = cutOff ? 'This node reaches no majority of its neighbours.' : undefined
  return json(cutOff ? 503 : 200, {
    ok: !cutOff,
    reason,
    phase,
    members,
    lost: lost.length,
    full: full.includes(peerId),
  })
}

async function metrics(node: () => Ringstore): Promise<Page> {
  const status = await node().status()
  const registry = new Registry()
  const set = (name: string, help: string, value: number): void =>
    new Gauge({ name, help, registers: [registry] }).set(value)
  registry.setDefaultLabels({ ring: status.ring.slice(0, 16) })
  for (const [name, help, valueOf] of GAUGES) set(`ringstore_${name}`, help, valueOf(status))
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
