// Stops nodes while they dial a host that never answers, and while they repair. It has to exit unaided.
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { createTestnet } from '../../dist/service/testnet.js'

const net = await createTestnet(4, { dataDir: process.argv[2], repairDelayMs: 100 })
const [writer, doomed] = net.nodes
await Promise.all(Array.from({ length: 40 }, () => writer.blocks.put(randomBytes(2 ** 20), { everyHolder: true })))

const port = Number(/tcp\/(\d+)/.exec((await doomed.status()).addresses[0])[1])
await doomed.stop()
const mute = createServer((socket) => socket.unref().on('error', () => {})).listen(port, '127.0.0.1')
mute.unref()
await once(mute, 'connection')

const joiner = await net.add()
while ((await joiner.status()).repairedBytes === 0) await new Promise(setImmediate)
const pending = writer.blocks.put(randomBytes(2 ** 20)).catch(() => {})
await net.stop()
await pending
console.log('stopped')
