import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { onTestFinished } from 'vitest'

export function portOf(node) {
  return Number(/\/tcp\/(\d+)/.exec(node.libp2p.getMultiaddrs()[0].toString())[1])
}

/** A TCP proxy on loopback that carries only so many bytes a second each way. */
export async function slowLink(port, { bytesPerSecond }) {
  let carriedBytes = 0
  async function* throttled(source) {
    for await (const chunk of source) {
      await sleep((1000 * chunk.length) / bytesPerSecond)
      carriedBytes += chunk.length
      yield chunk
    }
  }
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1')
    // Either end may hang up at any time.
    void Promise.allSettled([pipeline(near, throttled, far), pipeline(far, throttled, near)])
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  return { address: `/ip4/127.0.0.1/tcp/${server.address().port}`, carriedBytes: () => carriedBytes }
}

/** For a listener whose port has to be known before it starts. */
export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}
