import { randomBytes } from 'node:crypto'
import { chownSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { snapshot } from '../support/trees.js'
import { openWorkspace, writeFolder } from './support/rings.js'

test('a folder of 20,000 files goes through a push, the death of two of five hosts, and a pull at once', async () => {
  const workspace = openWorkspace()
  const [writer, dying, reader] = await workspace.startRing(5)
  const [source, copy] = [workspace.path('source'), workspace.path('copy')]
  for (let index = 0; index < 20_000; index++) {
    const folder = `${source}/${index % 20}/${index % 500}`
    if (index < 500) mkdirSync(folder, { recursive: true })
    // As in a source tree, most are small enough to go in their rows, a tenth take a block, and a few take several.
    const size = index % 5000 === 0 ? 3_000_000 : index % 10 === 0 ? 5000 + index : index % 3000
    writeFileSync(`${folder}/file ${index}`, randomBytes(size))
  }
  await writer.text('volume', 'create', 'work')
  expect(await writer.json('volume', 'push', source, 'work')).toMatchObject({ files: 20_000 })
  const token = await writer.text('volume', 'share', 'work')
  await Promise.all([writer.process.kill(), dying.process.kill()])

  expect(await reader.json('volume', 'pull', token, copy)).toMatchObject({ files: 20_000, failed: [] })
  expect(snapshot(copy)).toEqual(snapshot(source))
})

test('after three of six hosts are lost, pushing the original again makes the volume whole', async () => {
  const workspace = openWorkspace()
  const [kept, ...others] = await workspace.startRing(6)
  const source = workspace.path('source')
  mkdirSync(source)
  // One arc in twenty has just those three as holders, so with this many blocks some are all but sure to go.
  for (let index = 0; index < 400; index++) writeFileSync(`${source}/${index}`, randomBytes(5000))
  await kept.text('volume', 'create', 'work')
  await kept.text('volume', 'push', source, 'work')
  await Promise.all(others.slice(2).map(({ process }) => process.kill()))
  await expect.poll(() => kept.status()).toMatchObject({ members: 3 })
  await kept.text('forget', '--lost')
  for (const node of [kept, ...others.slice(0, 2)])
    await expect.poll(() => node.status()).toMatchObject({ members: 3, phase: 'settled', cutOff: false })

  // The entry in the user's list is as likely to go as any other.
  await kept.text('volume', 'create', 'work')
  await kept.text('volume', 'push', source, 'work')
  expect(await kept.json('volume', 'check', 'work')).toMatchObject({ files: 400, missing: [] })
  const copy = workspace.path('copy')
  await others[0].text('volume', 'pull', await kept.text('volume', 'share', 'work'), copy)
  expect(snapshot(copy)).toEqual(snapshot(source))
})

test("a push as root leaves the folder's state to the user whose data folder it is", async () => {
  const workspace = openWorkspace()
  const node = await workspace.startNode()
  await node.text('volume', 'create', 'work')
  const nobody = 65_534
  for (const path of [node.dataDir, `${node.dataDir}/ringstore.version`]) chownSync(path, nobody, nobody)
  await node.text('volume', 'push', writeFolder(workspace, 3), 'work')
  const states = `${node.dataDir}/folders`
  const paths = [states, ...readdirSync(states).map((name) => `${states}/${name}`)]
  expect(paths.map((path) => statSync(path).uid)).toEqual([nobody, nobody, nobody])
})
