// Ringstore inside an application's own libp2p node. Run it with `npm run example`.
import assert from 'node:assert/strict'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { identify } from '@libp2p/identify'
import { tcp } from '@libp2p/tcp'
import { createLibp2p } from 'libp2p'
import { createNode, ringstore } from 'ringstore'

const listen = ['/ip4/127.0.0.1/tcp/0']
const folder = await mkdtemp(join(tmpdir(), 'ringstore-example-'))

// A ring to join. In real use it is running already, and `ringstore invite` prints the invite.
const founder = await createNode({ dataDir: join(folder, 'founder'), found: true, listen })
const invite = await founder.invite()

// With a dataDir the application is a member, and stores its share of the ring's data. It has to keep its peer id
// from one run to the next, so a real one also gives libp2p a `privateKey` that it has saved.
const dataDir = join(folder, 'app')
const app = await createLibp2p({
  addresses: { listen },
  transports: [tcp()],
  connectionEncrypters: [noise()],
  streamMuxers: [yamux()],
  services: { identify: identify(), store: ringstore({ invite, dataDir }) },
})

const { store } = app.services
console.log(`The application has ${await store.ready()} the ring.`)

const note = 'This outlives the application that wrote it.'
const cid = await store.files.addTree([{ type: 'file', path: 'notes/first.txt', content: note }])
console.log(`It stored ${cid.toString()}, and now stops.`)
await app.stop()

const found = await text(founder.files.cat(`${cid.toString()}/notes/first.txt`))
assert.equal(found, note)
console.log(`The other node reads: ${found}`)

await founder.stop()
await rm(folder, { recursive: true })
