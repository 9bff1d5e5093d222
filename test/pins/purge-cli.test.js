import { randomBytes } from 'node:crypto'
import { afterAll, expect, test } from 'vitest'
import { createNode } from '../../src/index.ts'
import { Workspace } from '../support/processes.js'

const workspace = new Workspace()
afterAll(() => workspace.close())

test('usage shows whose a space is, and purge shows its size, asks, and can be undone', async () => {
  const admin = await workspace.startNode()
  await using client = await createNode({ invite: await admin.text('invite', '--role', 'writer'), listen: [] })
  await client.spaces.secret()
  const space = await client.spaces.create('things')
  await space.files.add(randomBytes(102_400))
  const [, user] = (await admin.text('usage')).match(/10\d KiB +of ([\da-f]{16}) \(client\)/)

  expect(await admin.run('purge', user)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/stores: 10\d KiB in 2 spaces\. Make sure that they are not still using.* Add --yes/),
  })
  await space.records.put('key', 'before')
  expect(await admin.text('purge', user, '--yes')).toContain(`"ringstore purge --undo ${user}" takes it back`)
  await expect(space.records.put('key', 'during')).rejects.toThrow('purged')
  expect(await admin.json('purge', '--undo', user)).toMatchObject({ state: 'client', purged: false })
  await space.records.put('key', 'after')
})
