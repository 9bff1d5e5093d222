import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { ROOT, snippet } from '../docs/support/pages.js'
import { BIN, Workspace } from '../support/processes.js'

const SECTION = 'docs/operating.md: If the thief has your recovery secret'
const FOLDER = new URL('../../protocols', import.meta.url).pathname
const KEYS = { greeting: 'hello', '"quoted"': '2', 'a\ttab': '3', '-two words \\ and more': 'ends in a line\n' }

test("the operator's recipe moves everything to a new ring, to which nothing of the old gives access", async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [old, fresh] = await Promise.all([workspace.startNode(), workspace.startNode()])
  await old.text('volume', 'create', 'work')
  await old.text('volume', 'push', FOLDER, 'work')
  const cid = await old.text('add', FOLDER)
  for (const [key, value] of Object.entries(KEYS)) await old.feed(value, 'kv', 'put', '--', key, '-')
  await old.text('kv', 'put', 'brief', '4', '--ttl', '1h')
  const stolen = { token: await old.text('volume', 'share', 'work', '--write'), secret: await old.text('secret') }

  const [recipe, program] = ['sh', 'js'].map((language) => snippet(language, SECTION))
  const script = `set -eo pipefail\nringstore() { "$NODE" "$BIN" "$@"; }\n${recipe}`
  const env = { NODE: process.execPath, BIN, OLD: old.dataDir, NEW: fresh.dataDir, CID: cid }
  await promisify(execFile)('/bin/bash', ['-c', script], { cwd: workspace.root, env })
  const [OLD_INVITE, NEW_INVITE] = await Promise.all(
    [old, fresh].map((node) => node.text('invite', '--role', 'writer')),
  )
  const options = { cwd: ROOT, env: { OLD_INVITE, NEW_INVITE } }
  await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], options)
  await old.process.kill()

  const [pulled, got] = [workspace.path('pulled'), workspace.path('got')]
  await fresh.text('volume', 'pull', 'work', pulled)
  await fresh.text('get', cid, '-o', got)
  for (const copy of [pulled, got]) await promisify(execFile)('diff', ['-r', FOLDER, copy])
  for (const [key, value] of Object.entries(KEYS)) expect((await fresh.run('kv', 'get', '--', key)).stdout).toBe(value)
  expect((await fresh.json('kv', 'get', 'brief')).versions).toMatchObject([{ expiresAtMs: expect.any(Number) }])
  expect(await fresh.text('secret')).not.toBe(stolen.secret)
  expect(await fresh.run('volume', 'ls', stolen.token)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/another ring/),
  })
})
