import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { Workspace } from '../support/processes.js'
import { snapshot, writeAwkwardTree } from '../support/trees.js'
import { awsEnv, run } from './support/clients.js'

const SOURCES = fileURLToPath(new URL('../../src', import.meta.url))

test('a restic backup outlives the node that took it', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [first, second] = await workspace.startRing(3)
  async function resticOn(node) {
    const { endpoint, ...keys } = await node.json('s3', 'credentials')
    const env = { ...awsEnv(keys), RESTIC_REPOSITORY: `s3:${endpoint}/backups`, RESTIC_PASSWORD: 'a test' }
    return (...args) => run(workspace, 'restic', ['--no-cache', ...args], env)
  }
  const folders = [SOURCES, writeAwkwardTree(workspace.path('awkward'))]

  const before = await resticOn(first)
  await before('init')
  await before('backup', ...folders)
  await second.text('volume', 'open', await first.text('volume', 'share', 'backups', '--write'), 'backups')
  await first.process.kill()

  const after = await resticOn(second)
  const target = workspace.path('restored')
  expect(await after('check', '--read-data')).toMatch(/no errors were found/)
  await after('restore', 'latest', '--target', target)
  for (const folder of folders) expect(snapshot(target + folder)).toEqual(snapshot(folder))
})
