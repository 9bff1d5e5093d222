import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { snapshot, writeAwkwardTree } from '../support/trees.js'
import { openExt4 } from './support/power.js'
import { openWorkspace } from './support/rings.js'

/** A node whose data folder survives, and a command line that sees the disk that will lose power. */
async function setUp() {
  const workspace = openWorkspace()
  const [node, disk] = await Promise.all([workspace.startNode(), openExt4(workspace.path('disk'))])
  const source = writeAwkwardTree(workspace.path('source'))
  return { workspace, node, disk, source, onDisk: workspace.folder(node.dataDir, { launcher: disk.launcher }) }
}

test('pulled files and deletions survive a power cut, and the next push changes nothing in the volume', async () => {
  const { node, disk, source, onDisk } = await setUp()
  const [folder, seenOutside] = [disk.path, disk.outsidePath].map((top) => `${top}/new/folder`)
  async function expectInStep() {
    expect(snapshot(seenOutside)).toEqual(snapshot(source))
    expect(await onDisk.json('volume', 'push', folder, 'work', '--delete')).toMatchObject({ files: 0, deleted: 0 })
  }
  await node.text('volume', 'create', 'work')
  // A few files are flushed one by one, and many with their whole file system.
  for (const added of [0, 600]) {
    for (let index = 0; index < added; index++) writeFileSync(`${source}/added-${index}`, `file ${index}`)
    await node.text('volume', 'push', source, 'work')
    await onDisk.text('volume', 'pull', 'work', folder)
    await disk.commitJournal()
    await disk.cutPower()
    await expectInStep()
  }

  rmSync(`${source}/many/3`, { recursive: true })
  await node.text('volume', 'push', source, 'work', '--delete')
  await onDisk.text('volume', 'pull', 'work', folder, '--delete')
  await disk.cutPower()
  await expectInStep()
})

test('files that were pushed before they had reached the disk are not emptied by the push after a power cut', async () => {
  const { node, disk, source, onDisk } = await setUp()
  await node.text('volume', 'create', 'work')
  cpSync(`${source}/many`, `${disk.outsidePath}/folder`, { recursive: true })
  await onDisk.text('volume', 'push', `${disk.path}/folder`, 'work')
  await disk.commitJournal()
  await disk.cutPower()
  expect(snapshot(`${disk.outsidePath}/folder`)).toEqual(snapshot(`${source}/many`))
  expect(await onDisk.json('volume', 'push', `${disk.path}/folder`, 'work', '--delete')).toMatchObject({ files: 0 })
})

test('what get and export have written survives a power cut that comes at once', async () => {
  const { workspace, node, disk, source, onDisk } = await setUp()
  const cid = await node.text('add', source)
  await onDisk.text('get', cid, '-o', `${disk.path}/new/tree`)
  await disk.cutPower()
  expect(snapshot(`${disk.outsidePath}/new/tree`)).toEqual(snapshot(source))

  await onDisk.text('get', `${cid}/large.bin`, '-o', `${disk.path}/file`)
  await disk.cutPower()
  expect(snapshot(`${disk.outsidePath}/file`)).toEqual(snapshot(`${source}/large.bin`))

  const car = workspace.path('car')
  await node.text('export', cid, '-o', car)
  await onDisk.text('export', cid, '-o', `${disk.path}/car`)
  await disk.cutPower()
  expect(readFileSync(`${disk.outsidePath}/car`).equals(readFileSync(car))).toBe(true)
})
