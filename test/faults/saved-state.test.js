import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { LOOPBACK } from '../support/processes.js'
import { openExt4 } from './support/power.js'
import { openWorkspace } from './support/rings.js'

test('identity, flags, keys and credentials that a node has shown survive a power cut, even without its store', async () => {
  const workspace = openWorkspace()
  const disk = await openExt4(workspace.path('disk'))
  const { path, launcher, outsidePath } = disk
  const node = await workspace.folder(join(path, 'node'), { launcher }).start(...LOOPBACK, '--zone', 'attic')
  const [{ peerId, ring }, secret] = [await node.status(), await node.text('secret')]
  await node.text('s3', 'credentials')
  const { accessKeyId } = await node.json('s3', 'credentials', '--rotate')
  await node.text('s3', 'revoke', (await node.json('s3', 'credentials', '--read-only')).accessKeyId)
  await node.process.kill()
  await disk.cutPower()

  rmSync(join(outsidePath, 'node/store'), { recursive: true })
  await node.start()
  expect(await node.status()).toMatchObject({ peerId, ring, zones: { own: 'attic' } })
  expect(await node.text('secret')).toBe(secret)
  expect(await node.json('s3', 'credentials')).toMatchObject({ accessKeyId })
  expect(await node.json('s3', 'keys')).toMatchObject({ keys: [{ accessKeyId }] })
})
