// Helia's tools write through Ringstore, the writer leaves, and another peer reads. Run it with `npm run example`.
import assert from 'node:assert/strict'
import { text } from 'node:stream/consumers'
import { unixfs } from '@helia/unixfs'
import { createHeliaLight } from 'helia'
import { createNode } from 'ringstore'
import { createTestnet } from 'ringstore/testnet'

const ring = await createTestnet(3)
const invite = await ring.nodes[0].invite({ role: 'writer' })

// `unixfs` needs only something with a blockstore.
const writer = await createNode({ invite })
const writing = unixfs(writer)
const note = 'Written with Helia, and kept by the ring.'
const file = await writing.addBytes(new TextEncoder().encode(note))
const folder = await writing.cp(file, await writing.addDirectory(), 'note.txt')
await writer.stop()
console.log(`The writer stored ${folder.toString()}, and has gone.`)

// A whole Helia node looks for what others have put through its block brokers.
const reader = await createNode({ invite })
const helia = createHeliaLight({ blockBrokers: [reader.blockstore.broker] })
await helia.start()
const found = await text(unixfs(helia).cat(folder, { path: 'note.txt' }))
assert.equal(found, note)
console.log(`Another peer reads: ${found}`)

await helia.stop()
await reader.stop()
await ring.stop()
