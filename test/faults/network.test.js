import { expect, test } from 'vitest'
import { openNetwork, partition } from './support/namespaces.js'
import { addFolder, expectCopies, expectOneRing, expectReadable, openWorkspace, QUICK_REPAIR } from './support/rings.js'

/** Starts a node on each host, with the default addresses, which reach no further than the test's own switch. */
async function startRingOn(workspace, hosts, ...flags) {
  const nodes = hosts.map(({ launcher }) => workspace.folder(workspace.path('node'), { launcher }))
  await nodes[0].start(...flags)
  const invite = await nodes[0].text('invite')
  await Promise.all(nodes.slice(1).map((node) => node.start('--join', invite)))
  await expectOneRing(nodes)
  return nodes
}

test('a partition that outlasts the repair delay, with writes on both sides, heals into one ring', async () => {
  const workspace = openWorkspace()
  const hosts = await openNetwork(5)
  const nodes = await startRingOn(workspace, hosts, ...QUICK_REPAIR)
  const [majority, minority] = [nodes.slice(0, 3), nodes.slice(3)]
  const before = await addFolder(workspace, nodes[0])

  const heal = await partition(hosts.slice(0, 3), hosts.slice(3))
  const during = await Promise.all([addFolder(workspace, majority[0]), addFolder(workspace, minority[0])])
  await expectOneRing(majority)
  await expect.poll(() => minority[1].json('status')).toMatchObject({ members: 2, cutOff: true })
  // A block that had two holders on this side gets its third copy only once the repair delay has passed.
  await expectCopies(majority[1], 3, before, during[0])
  await expectReadable(minority[1], during[1])
  expect(await minority[1].run('ls', during[0].cid)).toMatchObject({ status: 4, stdout: '' })

  await heal()
  await expectOneRing(nodes)
  await expectCopies(majority[2], 3, before, ...during)
  for (const node of nodes) await expectReadable(node, before, ...during)
})

test('two nodes on one host share the default addresses, and another host reaches both', async () => {
  const workspace = openWorkspace()
  const [shared, other] = await openNetwork(2)
  const [first, second, remote] = await startRingOn(workspace, [shared, shared, other])
  const addressesOf = async (node) =>
    (await node.json('status')).addresses
      .filter((address) => address.includes(shared.address))
      .map((address) => address.replace(/\/p2p\/.*/, ''))

  const usual = [`/ip4/${shared.address}/tcp/4737`, `/ip4/${shared.address}/tcp/4738/ws`]
  expect(new Set(await addressesOf(first))).toEqual(new Set(usual))
  const taken = await addressesOf(second)
  expect(new Set([...usual, ...taken]).size).toBe(4)

  const folder = await addFolder(workspace, remote)
  expect(await remote.json('check', folder.cid)).toMatchObject({ missing: 0, minCopies: 3 })
  await Promise.all([first.process.kill(), second.process.kill()])
  await second.start()
  expect(await addressesOf(second)).toEqual(taken)
  await expectReadable(second, folder)
})
