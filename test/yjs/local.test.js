import { expect, onTestFinished, test } from 'vitest'
import * as Y from 'yjs'
import { RingstoreProvider } from '../../src/yjs/index.ts'
import { folder, node, testnet } from '../support/nodes.js'

const TEXT = { codec: 'text' }

test('in a local space, a document and a feed go on offline and across a restart, and then merge', async () => {
  const ring = await testnet(1)
  let [owner] = ring.nodes
  const token = (await owner.spaces.create('shared')).share({ write: true })
  const options = { dataDir: folder(), invite: await owner.invite({ role: 'writer' }), listen: [] }
  const open = (space) => {
    const provider = new RingstoreProvider(space, 'note', new Y.Doc())
    onTestFinished(() => provider.destroy())
    return provider.whenSynced
  }
  const chatOf = (space) => space.tables.openList('chat', TEXT)
  const rowsOf = (space) => space.tables.open('rows', TEXT)

  let laptop = await node(options)
  let space = await laptop.spaces.open(token, { local: true })
  await ring.kill(owner)
  const first = await open(space)
  for (let paste = 0; paste < 80; paste++) {
    first.doc.getText().insert(0, 'x'.repeat(1000))
    await first.flush()
  }
  await (await chatOf(space)).append('offline')
  await (await rowsOf(space)).put('offline', '1')
  const [item] = await Array.fromAsync((await chatOf(space)).watch({ follow: false }))
  const [row] = await Array.fromAsync((await rowsOf(space)).changes({ follow: false }))
  expect(await first.destroy()).toBe(true)
  await laptop.stop()

  laptop = await node(options)
  space = await laptop.spaces.open(token, { local: true })
  const second = await open(space)
  expect(second.doc.getText()).toHaveLength(80_000)
  const item2 = (await chatOf(space)).watch({ since: item.cursor })[Symbol.asyncIterator]().next()
  const row2 = (await rowsOf(space)).changes({ since: row.cursor })[Symbol.asyncIterator]().next()

  owner = await ring.restart(owner)
  const theirs = await owner.spaces.open('shared')
  const other = await open(theirs)
  other.doc.getText().insert(0, '!')
  await (await chatOf(theirs)).append('online')
  await (await rowsOf(theirs)).put('online', '1')
  expect([(await item2).value.value, (await row2).value.key]).toEqual(['online', 'online'])
  for (const { doc } of [second, other]) await expect.poll(() => doc.getText().length).toBe(80_001)
  await space.synced()
  const since = (await row2).value.cursor
  expect(await Array.fromAsync((await rowsOf(theirs)).changes({ since, follow: false }))).toEqual([])
  expect((await open(theirs)).doc.getText()).toHaveLength(80_001)
})
