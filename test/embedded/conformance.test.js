import { interfaceBlockstoreTests } from 'interface-blockstore-tests'
import { afterAll, afterEach, beforeAll, beforeEach, describe, it } from 'vitest'
import { createNode } from '../../src/index.ts'
import { createTestnet } from '../../src/service/testnet.ts'

// The suite is written for mocha.
Object.assign(globalThis, { afterEach, beforeEach, describe, it })

let ring, client
beforeAll(async () => void (ring = await createTestnet(3)))
afterAll(() => ring.stop())

interfaceBlockstoreTests({
  async setup() {
    client = await createNode({ invite: await ring.nodes[0].invite({ role: 'writer' }) })
    return client.blockstore
  },
  teardown: () => client.stop(),
})
