// A client: it has no data folder, holds nothing and does not listen.
import { bytesOf, contentOf, timeRead } from '../harness/content.js'
import { rateOf } from '../harness/load.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

const PUTS_IN_FLIGHT = 256

const { createNode } = await importBuilt('ringstore')
let node

serve({
  connect: async (invite) => void (node = await createNode({ invite, listen: [] })),
  add: async (file) => (await node.files.add(contentOf(file))).toString(),
  putBlocks: ({ seed, count, blockBytes }) =>
    rateOf(count, PUTS_IN_FLIGHT, (index) =>
      node.blocks.put(bytesOf({ seed: `${seed} ${index}`, sizeBytes: blockBytes }), { everyHolder: true }),
    ),
  read: (cid) => timeRead(() => node.files.cat(cid)),
})
