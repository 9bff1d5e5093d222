// Node's own HTTP server and client, serving from memory over one connection that is kept open.
import { once } from 'node:events'
import { Agent, createServer, get } from 'node:http'
import { bytesOf, hashOf, timeRead } from '../harness/content.js'
import { latencyOf } from '../harness/load.js'
import { HOST, listen } from '../harness/loopback.js'
import { serve } from '../harness/remote.js'

const bodies = new Map()
const agent = new Agent({ keepAlive: true, maxSockets: 1 })
let port

async function* download(path) {
  const [response] = await once(get({ host: HOST, port, path, agent }), 'response')
  yield* response
}

serve({
  address: () => listen(createServer(({ url }, response) => response.end(bodies.get(url)))),
  connect: (given) => void (port = given),
  add(file) {
    const path = `/${bodies.size}`
    bodies.set(path, bytesOf(file))
    return path
  },
  read: (path) => timeRead(() => download(path)),
  timeRoundTrips: (count) => latencyOf(Array(count).fill('/empty'), (path) => hashOf(download(path))),
})
