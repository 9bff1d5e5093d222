// .ci/installs compiles and runs this in an application that has the oldest libp2p that Ringstore supports.
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { identify } from '@libp2p/identify'
import { tcp } from '@libp2p/tcp'
import { createLibp2p } from 'libp2p'
import { createNode, ringstore } from 'ringstore'

const listen = ['/ip4/127.0.0.1/tcp/0']
const founder = await createNode({ dataDir: 'founder', found: true, listen })
const app = await createLibp2p({
  addresses: { listen },
  // TCP and Yamux are typed by the newest @libp2p/interface, and this application has pinned an old one.
  transports: [tcp() as never],
  connectionEncrypters: [noise()],
  streamMuxers: [yamux() as never],
  services: { identify: identify(), store: ringstore({ invite: await founder.invite(), dataDir: 'app' }) },
})
const { store } = app.services
const hidden = await createNode({ invite: await founder.invite(), dataDir: 'hidden', listen: [] })
const cid = await store.blocks.put(new Uint8Array(2 ** 20).fill(1))
if ((await hidden.blocks.get(cid)).length !== 2 ** 20) throw new Error('The block came back changed.')
await founder.records.put('greeting', 'hello')
if ((await store.records.get('greeting', { codec: 'text' }))?.value !== 'hello') throw new Error('The record is wrong.')
await app.stop()
await hidden.stop()
await founder.stop()
