// One node, driven through the public API. After `connect` it is a client: it holds nothing and does not listen.
import { createHash } from 'node:crypto'
import { CID } from 'multiformats/cid'
import * as raw from 'multiformats/codecs/raw'
import * as Digest from 'multiformats/hashes/digest'
import { sha256 } from 'multiformats/hashes/sha2'
import { bytesIn, bytesOf, contentOf, filesOf, timeFolderRead, timeRead } from '../harness/content.js'
import { latencyOf, mapInFlight, rateOf, steadyLoad, timed } from '../harness/load.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

const UNTIMED_IN_FLIGHT = 256

const { createNode } = await importBuilt('ringstore')
let node

function blockAt({ seed, blockBytes }, index) {
  return bytesOf({ seed: `${seed} ${index}`, sizeBytes: blockBytes })
}

/** Some blocks of a series, with their CIDs, so that a process can get what another has put. */
function blocksOf({ count, first = 0, step = 1, ...series }) {
  return Array.from({ length: count }, (_, index) => {
    const bytes = blockAt(series, first + index * step)
    const digest = Digest.create(sha256.code, createHash('sha256').update(bytes).digest())
    return { bytes, cid: CID.createV1(raw.code, digest).toString() }
  })
}

async function get({ cid, bytes }) {
  if (!bytes.equals(await node.blocks.get(cid))) throw new Error(`The block ${cid} came back wrong.`)
}

/** Gives `measure` a way to put blocks, and afterwards reads back each one that was acknowledged. */
async function checkingPuts(measure) {
  const stored = []
  const result = await measure(async (block) => {
    await node.blocks.put(block.bytes)
    stored.push(block)
  })
  await mapInFlight(stored, UNTIMED_IN_FLIGHT, get)
  return result
}

async function readFolder(cid) {
  const files = []
  for await (const { type, path, content } of node.files.walk(cid)) {
    if (type === 'file') files.push([path, await bytesIn(content)])
  }
  return files
}

serve({
  connect: async (invite) => void (node = await createNode({ invite, listen: [] })),
  /** Makes it the only member of a new ring instead, which fills a data folder with no network in the way. */
  found: async (dataDir) =>
    void (node = await createNode({ dataDir, found: true, replicas: 1, listen: ['/ip4/127.0.0.1/tcp/0'] })),
  stop: () => node.stop(),
  dialled: () => node.libp2p.getConnections().map(({ remoteAddr }) => remoteAddr.toString().split('/p2p/')[0]),

  add: async (file) => (await node.files.add(contentOf(file))).toString(),
  async addFolder(folder) {
    const entries = filesOf(folder).map(([path, content]) => ({ type: 'file', path, content }))
    return (await node.files.addTree(entries)).toString()
  },
  async timeAdd(file) {
    const chunks = [...contentOf(file)]
    let copies
    const { result, seconds } = await timed(() => node.files.add(chunks, { onReceipt: (got) => (copies = got.copies) }))
    return { cid: result.toString(), copies, seconds }
  },
  read: (cid) => timeRead(() => node.files.cat(cid)),
  readFolder: (cid) => timeFolderRead(() => readFolder(cid)),

  putBlocks: (series) =>
    rateOf(series.count, UNTIMED_IN_FLIGHT, (index) => node.blocks.put(blockAt(series, index), { everyHolder: true })),
  timeGets: (series) => latencyOf(blocksOf(series), get),
  timePuts: (series) => checkingPuts((put) => latencyOf(blocksOf(series), put)),
  steadyLoad: ({ gets, puts, perSecond }) =>
    checkingPuts(async (put) => {
      const [held, fresh] = [blocksOf(gets), blocksOf(puts)]
      const loads = await Promise.all([steadyLoad(held, perSecond, get), steadyLoad(fresh, perSecond, put)])
      return { get: loads[0], put: loads[1] }
    }),
})
