// A client: it has no data folder, holds nothing and does not listen.
import { contentOf, timeRead } from '../harness/content.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

const { createNode } = await importBuilt('ringstore')
let node

serve({
  connect: async (invite) => void (node = await createNode({ invite, listen: [] })),
  add: async (file) => (await node.files.add(contentOf(file))).toString(),
  read: (cid) => timeRead(() => node.files.cat(cid)),
})
