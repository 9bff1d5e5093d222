// A TCP proxy that behaves as one slow link. All its connections share one budget in each direction.
import { connect, createServer } from 'node:net'
import { pipeline } from 'node:stream/promises'
import { until } from '../harness/load.js'
import { HOST, listen } from '../harness/loopback.js'
import { serve } from '../harness/remote.js'

/** Senders are held back once this much waits for the wire. It is enough to ride out a late timer. */
const QUEUE_MS = 20

/** Until it is shaped, the link is as fast as loopback, so that a ring can be filled through it. */
let shape = { megabitsPerSecond: Infinity, roundTripMs: 0 }

class Direction {
  bytes = 0
  #freeAt = 0
  #arrivals = Promise.resolve()

  /** Calls `arrive` when the bytes have crossed, in order. Resolves when the queue has room for more. */
  async send(byteCount, arrive) {
    this.bytes += byteCount
    this.#freeAt = Math.max(this.#freeAt, performance.now()) + (byteCount * 8) / (shape.megabitsPerSecond * 1000)
    const arrivesAt = this.#freeAt + shape.roundTripMs / 2
    this.#arrivals = this.#arrivals.then(() => until(arrivesAt)).then(arrive)
    await until(this.#freeAt - QUEUE_MS)
  }
}

const [up, down] = [new Direction(), new Direction()]

function carry(from, to, direction) {
  const pump = async (chunks) => {
    for await (const chunk of chunks) await direction.send(chunk.length, () => void to.write(chunk))
  }
  // A reset and a goodbye both reach the other end as the end of its stream.
  const end = () => direction.send(0, () => void to.end())
  pipeline(from, pump).then(end, end)
}

async function forward(client, port) {
  const server = connect({ host: HOST, port, noDelay: true })
  for (const socket of [client, server]) socket.on('error', () => socket.destroy())
  // TCP's own handshake, which loopback has just answered at once.
  await until(performance.now() + shape.roundTripMs)
  carry(client, server, up)
  carry(server, client, down)
}

serve({
  /** Returns the port that leads to this one. */
  forwardTo: (port) => listen(createServer({ noDelay: true }, (client) => void forward(client, port))),
  shape: (given) => void (shape = given),
  downloadedBytes: () => down.bytes,
})
