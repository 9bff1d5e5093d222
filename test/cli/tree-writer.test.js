import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { afterEach, beforeEach, expect, test } from 'vitest'
import { TreeWriter } from '../../src/sync/tree-writer.ts'
import { Workspace } from '../support/processes.js'

let workspace
let outside
let writer

beforeEach(() => {
  workspace = new Workspace()
  outside = `${workspace.root}/outside`
  mkdirSync(outside)
  writer = new TreeWriter(`${workspace.root}/target`, false)
})
afterEach(() => workspace.close())

const folder = (path) => ({ type: 'folder', path })
const file = (path, sizeBytes = 0) => ({ type: 'file', path, sizeBytes })
const link = (path, target) => ({ type: 'symlink', path, target })

test.each([
  ['a path that climbs out', () => [folder(''), file('../../outside/x')], /"\.\."/],
  ['an absolute path', () => [folder(''), file(`${outside}/x`)], /is empty/],
  ['a file under a link', () => [folder(''), link('a', outside), file('a/x')], /not inside a folder/],
  ['a file under a root link', () => [link('', outside), file('x')], /not inside a folder/],
  ['a folder in place of a link', () => [folder(''), link('a', outside), folder('a'), file('a/x')], /another name/],
  ['a file in place of a link', () => [folder(''), link('a', `${outside}/x`), file('a')], /another name/],
  ['a file that is cut short', () => [file('', 5), Buffer.from('abc')], /wrong size/],
])('%s is refused, and nothing is left', async (_name, items, message) => {
  await expect(async () => {
    for (const item of items()) writer.write(item)
    await writer.commit()
  }).rejects.toThrow(message)
  writer.cleanUp()
  expect(readdirSync(workspace.root, { recursive: true })).toEqual(['outside'])
})

test('the target does not exist until the end, and one that appears meanwhile is kept', async () => {
  writer.write(file('', 3))
  writer.write(Buffer.from('new'))
  writeFileSync(`${workspace.root}/target`, 'theirs', { flag: 'wx' })
  await expect(writer.commit()).rejects.toThrow(/already exists/)
  writer.cleanUp()
  expect(readFileSync(`${workspace.root}/target`, 'utf8')).toBe('theirs')
})
