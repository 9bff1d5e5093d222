// A client that uses a ring in several ways at a steady pace, checks what it reads, and leaves no more data than it found.
import { bytesIn, bytesOf, KiB } from '../harness/content.js'
import { mapInFlight, steadyLoad } from '../harness/load.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

const BLOCKS = 200
const KEYS = 20
const WATCHES = 10
const FILE_BYTES = 256 * KiB
/** A record's turn is a put and a get. A file's is an add, a read and a removal. */
const PER_SECOND = { blocks: 5, records: 1, files: 0.2 }

const { createNode } = await importBuilt('ringstore')
const blockAt = (index) => bytesOf({ seed: `soak ${index}`, sizeBytes: 16 * KiB })
const upTo = (length) => Array.from({ length }, (_, index) => index)
let node

async function checkBlock(cids, index) {
  if (!blockAt(index).equals(await node.blocks.get(cids[index]))) throw new Error('A block came back wrong.')
}

async function rewriteRecord(key, value) {
  await node.records.put(key, value)
  const state = await node.records.get(key, { codec: 'text' })
  if (!state?.versions.some((version) => version.value === value)) throw new Error('A record lacks its last write.')
}

async function passFile(seed) {
  const bytes = bytesOf({ seed, sizeBytes: FILE_BYTES })
  const cid = await node.files.add(bytes)
  if (!bytes.equals(await bytesIn(node.files.cat(cid)))) throw new Error('A file came back wrong.')
  await node.files.remove(cid)
}

serve({
  connect: async (invite) => void (node = await createNode({ invite, listen: [] })),
  stop: () => node.stop(),
  fill: () => mapInFlight(upTo(BLOCKS), 16, async (index) => String(await node.blocks.put(blockAt(index)))),
  /** The fewest copies that any block has. */
  fewestCopies: async (cids) => Math.min(...(await mapInFlight(cids, 16, (cid) => node.blocks.copies(cid)))),

  /** Its watches are left open, for the holders to clean up. */
  async visit({ cids, visit, seconds }) {
    const errors = []
    const follow = async (key) => {
      for await (const _ of node.records.watch(key));
    }
    for (const index of upTo(WATCHES)) follow(`key ${index}`).catch((error) => errors.push(error.message))
    const paced = (perSecond, work) => steadyLoad(upTo(Math.ceil(seconds * perSecond)), perSecond, work)
    const loads = await Promise.all([
      paced(PER_SECOND.blocks, (turn) => checkBlock(cids, turn % BLOCKS)),
      paced(PER_SECOND.records, (turn) => rewriteRecord(`key ${turn % KEYS}`, `${visit} ${turn}`)),
      paced(PER_SECOND.files, (turn) => passFile(`${visit} ${turn}`)),
    ])
    return [...errors, ...loads.flatMap((load) => load.errors)]
  },
})
