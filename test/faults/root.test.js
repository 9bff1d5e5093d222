import { execFileSync } from 'node:child_process'
import { chownSync, lstatSync, mkdirSync, readdirSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { keepOwner } from '../../src/storage/data-folder.ts'
import { LOOPBACK } from '../support/processes.js'
import { addFolder, openWorkspace, writeFolder } from './support/rings.js'

const SERVICE_USER = 65534

function serviceFolder(workspace) {
  const dataDir = workspace.path('service')
  mkdirSync(dataDir)
  chownSync(dataDir, SERVICE_USER, SERVICE_USER)
  return dataDir
}

function notTheUsers(dataDir) {
  return execFileSync('find', [dataDir, '!', '-uid', `${SERVICE_USER}`], { encoding: 'utf8' })
}

test("commands that root runs on a service's data folder leave everything in it to the service's user", async () => {
  const workspace = openWorkspace()
  const node = await workspace.folder(serviceFolder(workspace)).start(...LOOPBACK)
  await addFolder(workspace, node)
  await node.text('s3', 'credentials')
  await node.text('volume', 'create', 'work')
  await node.text('volume', 'push', writeFolder(workspace, 5), 'work')
  await node.text('volume', 'pull', 'work', workspace.path('copy'))
  await node.process.kill()
  expect(readdirSync(node.dataDir)).toEqual(expect.arrayContaining(['folders', 'credentials.json', 'control.json']))
  expect(notTheUsers(node.dataDir)).toBe('')

  truncateSync(join(node.dataDir, 'store/index.db'))
  await node.start()
  expect(notTheUsers(node.dataDir)).toBe('')
})

test('a link in the data folder does not make root give away what it leads to', () => {
  const workspace = openWorkspace()
  const [dataDir, outside] = [serviceFolder(workspace), workspace.path('outside')]
  mkdirSync(outside)
  writeFileSync(join(outside, 'file'), '')
  symlinkSync(outside, join(dataDir, 'folders'))
  for (const path of ['folders', 'folders/file']) keepOwner(dataDir, join(dataDir, path))
  expect([outside, join(outside, 'file')].map((path) => lstatSync(path).uid)).toEqual([0, 0])
})
