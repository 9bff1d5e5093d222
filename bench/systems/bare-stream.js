// What libp2p can move with nothing on top: bytes from memory to memory, over one Noise and Yamux stream for each peer.
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { contentOf, hashOf, timeRead } from '../harness/content.js'
import { timed } from '../harness/load.js'
import { serve } from '../harness/remote.js'
import { libp2pOptions } from './libp2p-options.js'

const UPLOAD = '/bench/upload'

const libp2p = await createLibp2p(libp2pOptions())
const connections = []
let received = []

async function sendAll(stream, chunks) {
  for (const chunk of chunks) if (!stream.send(chunk)) await stream.onDrain()
  await stream.close()
}

/** A stream gives lists of buffers, and joining them would cost a copy. */
async function* buffersOf(stream) {
  for await (const data of stream) yield* data instanceof Uint8Array ? [data] : data
}

async function* download(protocol) {
  const stream = await connections[0].newStream(protocol)
  yield* buffersOf(stream)
  await stream.close()
}

/** The receiver closes its side once it has every byte. */
async function upload(connection, chunks) {
  const stream = await connection.newStream(UPLOAD)
  await Promise.all([Array.fromAsync(stream), sendAll(stream, chunks)])
}

await libp2p.handle(UPLOAD, async (stream) => {
  received = await Array.fromAsync(buffersOf(stream))
  await stream.close()
})

serve({
  address: () => libp2p.getMultiaddrs()[0].toString(),
  connect: async (address) => void connections.push(await libp2p.dial(multiaddr(address))),
  async add(file) {
    const [protocol, chunks] = [`/bench/download/${file.seed}`, [...contentOf(file)]]
    await libp2p.handle(protocol, (stream) => sendAll(stream, chunks))
    return protocol
  },
  read: (protocol) => timeRead(() => download(protocol)),
  async timeSend(file) {
    const chunks = [...contentOf(file)]
    return (await timed(() => Promise.all(connections.map((connection) => upload(connection, chunks))))).seconds
  },
  hashReceived: () => hashOf(received.splice(0)),
})
