import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import {
  addFolder,
  expectCopies,
  expectOneRing,
  expectReadable,
  expectStored,
  openWorkspace,
  QUICK_REPAIR,
  totalOf,
} from './support/rings.js'

test('what a client wrote is readable though it is killed at once', async () => {
  const workspace = openWorkspace()
  const nodes = await workspace.startRing(3)
  const client = await workspace.startNode('--join', await nodes[0].text('invite', '--role', 'writer'))
  const folder = await addFolder(workspace, client)
  await client.process.kill()
  for (const node of nodes) await expectReadable(node, folder)
})

test('the copies come back unaided as each holder is killed in turn', async () => {
  const workspace = openWorkspace()
  const holders = await workspace.startRing(3, ...QUICK_REPAIR)
  const folder = await addFolder(workspace, holders[0])
  const storedBytes = await totalOf(holders, 'storedBytes')
  const invite = await holders[0].text('invite')
  const live = [...holders, ...(await Promise.all(holders.map(() => workspace.startNode('--join', invite))))]
  await expectOneRing(live)

  for (const holder of holders) {
    await expectStored(live, storedBytes)
    live.splice(live.indexOf(holder), 1)
    await holder.process.kill()
  }
  await expectStored(live, storedBytes)
  await expectCopies(live[0], 3, folder)
  await expectReadable(live[0], folder)
})

test('restarting one node moves almost nothing', async () => {
  const workspace = openWorkspace()
  const nodes = await workspace.startRing(4)
  const [restarted, ...others] = nodes
  const folder = await addFolder(workspace, others[0])
  const { storedBytes, peerId } = await restarted.json('status')
  const repairedBefore = await totalOf(others, 'repairedBytes')

  await restarted.process.kill()
  for (const node of others) await expect.poll(() => node.json('status')).toMatchObject({ lost: [peerId] })
  await restarted.start()
  await expectOneRing(nodes)
  await expectCopies(restarted, 3, folder)
  expect((await totalOf(nodes, 'repairedBytes')) - repairedBefore).toBeLessThan(storedBytes / 100)
})

test('what was written while a node was down is readable through it as it returns', async () => {
  const workspace = openWorkspace()
  const nodes = await workspace.startRing(4)
  const [absent, writer] = nodes
  await absent.process.kill()
  const folder = await addFolder(workspace, writer)
  await absent.start()
  await expectReadable(absent, folder)

  await expect.poll(async () => (await absent.json('status')).storedBytes).toBeGreaterThan(0)
  await expectCopies(writer, 3, folder)
})

test('a node with its identity but a wiped store takes writes that survive, and gets its share back', async () => {
  const workspace = openWorkspace()
  const nodes = await workspace.startRing(3)
  const [wiped, ...others] = nodes
  const before = await addFolder(workspace, wiped)
  const { peerId } = await wiped.json('status')
  await wiped.process.kill()
  rmSync(join(wiped.dataDir, 'store'), { recursive: true })

  await wiped.start('--join', await others[0].text('invite'))
  const after = await addFolder(workspace, wiped)
  expect(await wiped.json('status')).toMatchObject({ peerId })
  await expectOneRing(nodes)
  await expectCopies(others[0], 3, before, after)
  await Promise.all(others.map((node) => node.process.kill()))
  await expectReadable(wiped, before, after)
})
