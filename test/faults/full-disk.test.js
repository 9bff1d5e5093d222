import { randomBytes } from 'node:crypto'
import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { LOOPBACK } from '../support/processes.js'
import { openDisk } from './support/namespaces.js'
import { addFolder, expectCopies, expectOneRing, expectReadable, openWorkspace, writeFolder } from './support/rings.js'

const DISK_BYTES = 40 * 2 ** 20
const FULL = { status: 1, stdout: '', stderr: expect.stringMatching(/disk .* is full\. Free some space/) }

async function startOnSmallDisk(workspace, ...flags) {
  const { path, launcher, outsidePath } = await openDisk(workspace.path('disk'), DISK_BYTES)
  const node = await workspace.folder(join(path, 'node'), { launcher }).start(...LOOPBACK, ...flags)
  const ballast = join(outsidePath, 'ballast')
  return {
    node,
    take: (bytes) => writeFileSync(ballast, Buffer.alloc(bytes), { flag: 'a' }),
    free: () => rmSync(ballast),
  }
}

test('on a full disk a write fails clearly and reads go on, and writes resume with nothing lost', async () => {
  const workspace = openWorkspace()
  const { node, take, free } = await startOnSmallDisk(workspace, '--capacity', 'unlimited')
  const acknowledged = [await addFolder(workspace, node)]
  take(20 * 2 ** 20)

  // The node itself takes the last of the room, in the middle of an add.
  for (;;) {
    const source = writeFolder(workspace, 120)
    const added = await node.run('add', source)
    if (added.status !== 0) {
      expect(added).toMatchObject(FULL)
      break
    }
    acknowledged.push({ source, cid: added.stdout.trim() })
  }
  expect(() => take(DISK_BYTES)).toThrow(/ENOSPC/)
  expect(await node.feed(randomBytes(2 ** 20), 'add', '-')).toMatchObject(FULL)
  await expectReadable(node, ...acknowledged)

  await node.process.kill()
  await node.start()
  await expectReadable(node, ...acknowledged)

  free()
  acknowledged.push(await addFolder(workspace, node))
  await expectReadable(node, ...acknowledged)
})

test('a ring writes round a host whose disk is full, and that host catches up once it has room', async () => {
  const workspace = openWorkspace()
  const others = await workspace.startRing(2)
  const { node, take, free } = await startOnSmallDisk(workspace, '--join', await others[0].text('invite'))
  await expectOneRing([node, ...others])
  expect(() => take(DISK_BYTES)).toThrow(/ENOSPC/)

  const folder = await addFolder(workspace, node)
  expect(await node.json('check', folder.cid)).toMatchObject({ missing: 0, minCopies: 2 })
  await expectReadable(node, folder)
  free()
  await expectCopies(others[0], 3, folder)
})

test('by default a node leaves a tenth of its disk free, says that it is full, and still removes', async () => {
  const workspace = openWorkspace()
  const { node, take } = await startOnSmallDisk(workspace)
  const { cid } = await addFolder(workspace, node)
  const added = await node.feed(randomBytes(DISK_BYTES), 'add', '-')
  expect(added).toMatchObject({ status: 1, stderr: expect.stringMatching(/disk is nearly full/) })
  take(DISK_BYTES / 10)
  expect(await node.run('doctor')).toMatchObject({ status: 1, stdout: expect.stringMatching(/This host is full/) })
  await node.text('rm', cid)
})
