// The sync commands, on real processes.
import * as fs from 'node:fs'
import { afterAll, expect, test } from 'vitest'
import { Workspace } from '../support/processes.js'

const workspace = new Workspace()
afterAll(() => workspace.close())

test('one laptop edits and shuts down, another starts afterwards, and gets the edit', async () => {
  const [, first, second] = await workspace.startRing(3)
  const [here, there, third] = ['here', 'there', 'third'].map((name) => workspace.path(name))
  expect((await first.run('sync', 'add', here, 'Work', '--exclude', '*.tmp')).stderr).toMatch(/a new, private one/)
  const token = await first.text('volume', 'share', 'work', '--write')
  expect(await second.text('sync', 'add', there, token)).not.toContain(token)
  await second.process.kill('SIGTERM')

  for (const name of ['a.txt', 'b.txt', 'c.tmp']) fs.writeFileSync(`${here}/${name}`, 'edit')
  expect(await first.text('sync', 'wait', `${here}/`)).toBe('In step.')
  expect(await first.json('volume', 'push', here, 'work')).toMatchObject({ files: 0 })
  await first.process.kill()
  await second.start()
  await second.text('sync', 'wait', there)
  expect(fs.readdirSync(there)).toEqual(['a.txt', 'b.txt'])

  for (const name of ['a.txt', 'b.txt']) fs.rmSync(`${there}/${name}`)
  expect(await second.run('sync', 'wait', there)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/sync confirm/),
  })
  expect(await second.text('sync', 'ls')).toMatch(
    /waiting .*\n.*deletion of 2 files.*\n {2}Deleted here: a.txt, b.txt./,
  )
  expect(await second.json('sync', 'once', third, token)).toMatchObject({ fetched: { files: 2 } })
  expect(await second.json('sync', 'confirm', there)).toMatchObject({ files: 2 })
  await second.text('sync', 'wait', there)
  fs.writeFileSync(`${third}/d.txt`, 'new')
  expect(await second.json('sync', 'once', third, token)).toMatchObject({ sent: { files: 1 }, fetched: { deleted: 2 } })

  const refusals = await Promise.all([
    second.run('sync', 'add', `${there}/inner`, token),
    second.run('sync', 'once', there, token),
    second.run('sync', 'rm', third),
  ])
  expect(refusals.map(({ status }) => status)).toEqual([1, 1, 3])
  await second.text('sync', 'wait', there)
  await second.text('sync', 'rm', there)
  expect(await second.json('sync', 'ls')).toEqual({ folders: [] })
  expect(fs.readdirSync(there)).toEqual(['d.txt'])
})
