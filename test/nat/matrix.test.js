import { randomBytes } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { addFolder, expectReadable } from '../faults/support/rings.js'
import { expectReach, openLab, receivedBytes } from './support/lab.js'

const FILE_BYTES = 50_000_000
const DIRECT = { direct: 1, webrtc: 1, relayed: 0 }
const RELAYED = { direct: 1, webrtc: 0, relayed: 1 }

describe.each([
  ['cone', 'cone', DIRECT],
  ['cone', 'symmetric', RELAYED],
  ['symmetric', 'symmetric', RELAYED],
])('with one public member, one behind a %s NAT and one behind a %s NAT', (left, right, connections) => {
  async function startThree(...flags) {
    const { internet, workspace, startRing } = openLab()
    const hosts = [await internet.publicHost(), ...(await internet.behind(left)), ...(await internet.behind(right))]
    const [open, ...hidden] = await startRing(hosts, { flags })
    const { peerId } = await open.json('status')
    for (const [index, node] of hidden.entries()) {
      const observedAddress = hosts[index + 1].publicAddress
      await expectReach(node, { state: 'relayed', relays: [peerId], observedAddress, connections })
    }
    return { workspace, publicHost: hosts[0], open, hidden }
  }

  test(`a 50 MB file ends up on all three, ${connections === DIRECT ? 'directly' : 'through the relay'}`, async () => {
    const { publicHost, open, hidden } = await startThree()
    const bytes = randomBytes(FILE_BYTES)
    const added = await hidden[0].feed(bytes, 'add', '-')
    expect(added).toMatchObject({ status: 0 })
    const cid = added.stdout.trim()

    for (const node of [open, ...hidden]) {
      await expect.poll(async () => (await node.json('status')).storedBytes).toBeGreaterThanOrEqual(FILE_BYTES)
    }
    // The public machine takes in its own copy, and a second one only if it relays.
    expect(Math.floor((await receivedBytes(publicHost)) / FILE_BYTES)).toBe(connections === DIRECT ? 1 : 2)
    expect(await hidden[1].json('check', cid)).toMatchObject({ missing: 0, minCopies: 3 })
    expect((await hidden[1].run('cat', cid)).bytes.equals(bytes)).toBe(true)
    await expectReach(open, { state: 'direct', relays: [] })
    for (const node of [...hidden, open]) {
      const { status, stderr } = await node.process.kill('SIGTERM')
      expect(status, stderr).toBe(0)
    }
  })

  test('with one copy of each block, each hidden member reads what only the other holds', async () => {
    const { workspace, hidden } = await startThree('--replicas', '1')
    const folder = await addFolder(workspace, hidden[0], 120)
    for (const node of hidden) {
      expect((await node.json('status')).storedBytes).toBeGreaterThan(0)
      await expectReadable(node, folder)
    }
  })
})
