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

// With 16 positions each, any two hosts of a small ring are neighbours somewhere.
test('the ring heals when neighbours die together', async () => {
  const workspace = openWorkspace()
  const [first, second, ...survivors] = await workspace.startRing(6, ...QUICK_REPAIR)
  const before = await addFolder(workspace, first)
  await Promise.all([first.process.kill(), second.process.kill()])

  await expectReadable(survivors[0], before)
  await expectOneRing(survivors)
  const after = await addFolder(workspace, survivors[1])
  await expectCopies(survivors[2], 3, before, after)
})

test('a node that lost every successor serves what it has, and is one ring with them when they return', async () => {
  const workspace = openWorkspace()
  const nodes = await workspace.startRing(3, ...QUICK_REPAIR)
  const [survivor, ...others] = nodes
  const before = await addFolder(workspace, survivor)
  await Promise.all(others.map((node) => node.process.kill()))
  await expect.poll(() => survivor.json('status')).toMatchObject({ members: 1, cutOff: true })
  await expectReadable(survivor, before)

  await Promise.all(others.map((node) => node.start()))
  await expectOneRing(nodes)
  await expectCopies(others[0], 3, before, await addFolder(workspace, survivor))
})

test('a join that races a leave misses nothing, even with one copy of each block', async () => {
  const workspace = openWorkspace()
  const reader = await workspace.startNode('--replicas', '1')
  const folder = await addFolder(workspace, reader, 300)
  // Measured while there is no second host, which could have a spare copy of a block that was slow to flush.
  const storedBytes = await totalOf([reader], 'storedBytes')
  const invite = await reader.text('invite')

  let leaver = await workspace.startNode('--join', invite)
  for (let round = 0; round < 3; round++) {
    // A node is ready before it has its share, so the leave races the joiner's pull.
    const joiner = await workspace.startNode('--join', invite)
    await Promise.all([leaver.text('leave'), expectReadable(reader, folder), expectReadable(joiner, folder)])
    expect(await leaver.process.exited).toMatchObject({ status: 0 })
    leaver = joiner
  }
  await expectOneRing([reader, leaver])
  await expectStored([reader, leaver], storedBytes)
  await expectReadable(reader, folder)
})

test('a ring shrinks to one node and grows again, serving throughout', async () => {
  const workspace = openWorkspace()
  const [founder, second, last] = await workspace.startRing(3)
  const folders = [await addFolder(workspace, founder, 20)]
  for (const leaver of [founder, second]) {
    await Promise.all([leaver.text('leave'), expectReadable(last, ...folders)])
    folders.push(await addFolder(workspace, last, 20))
  }
  await expectOneRing([last])

  const nodes = [last]
  while (nodes.length < 3) {
    nodes.push(await workspace.startNode('--join', await last.text('invite')))
    await expectReadable(nodes.at(-1), ...folders)
  }
  await expectOneRing(nodes)
  await expectCopies(last, 3, ...folders)
})

test('a node that is suspended past the repair delay is worked round, and catches up when it resumes', async () => {
  const workspace = openWorkspace()
  const nodes = await workspace.startRing(4, ...QUICK_REPAIR)
  const [frozen, ...others] = nodes
  const before = await addFolder(workspace, frozen)
  frozen.process.child.kill('SIGSTOP')
  const [during] = await Promise.all([addFolder(workspace, others[0]), expectReadable(others[1], before)])
  await expectCopies(others[0], 3, before, during)
  const storedBytes = await totalOf(others, 'storedBytes')

  frozen.process.child.kill('SIGCONT')
  await expectReadable(frozen, before, during)
  await expectOneRing(nodes)
  await expectStored(nodes, storedBytes)
})
