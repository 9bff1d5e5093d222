// The commands for a volume's history, and what a pull reuses over the control API. They run in this process.
import { randomBytes } from 'node:crypto'
import { appendFileSync, existsSync, readFileSync, rmSync } from 'node:fs'
import { dirname } from 'node:path'
import { Command } from 'commander'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { volumeCommand } from '../../src/cli/commands/volume/index.ts'
import { parseMoment } from '../../src/cli/commands/volume/moment.ts'
import { Context } from '../../src/cli/context.ts'
import { filesIn, writeFiles } from '../promises/folders.js'
import { Workspace } from '../support/processes.js'

const workspace = new Workspace()
let cli
beforeAll(async () => void (cli = await workspace.startNode()))
afterAll(() => workspace.close())

/** Gives what the command printed, and how many bytes of content its node sent to it. */
async function volume(...args) {
  const json = args.at(-1) === '--json' && args.pop() !== undefined
  const context = new Context(new AbortController().signal, () => ({ dataDir: cli.dataDir, json }))
  const result = { text: '', fetched: 0 }
  const call = context.call.bind(context)
  context.call = (route, request = {}) =>
    call(route, {
      ...request,
      onItem(item) {
        if (item instanceof Uint8Array) result.fetched += item.length
        return request.onItem?.(item)
      },
    })
  const program = new Command().exitOverride()
  volumeCommand(program, context)
  const spies = [
    vi.spyOn(process.stdout, 'write').mockImplementation((text, done) => ((result.text += text), done?.(), true)),
    vi.spyOn(process.stderr, 'write').mockReturnValue(true),
  ]
  await program
    .parseAsync(['volume', ...args], { from: 'user' })
    .finally(() => spies.forEach((spy) => spy.mockRestore()))
  return json ? JSON.parse(result.text) : result
}

test('a deleted file is found in the log, listed, pulled and restored', async () => {
  const work = writeFiles(workspace.path('work'), { 'in/report': 'first', other: 'first' })
  await volume('create', 'work')
  await volume('push', work, 'work')
  await volume('push', writeFiles(work, { 'in/report': 'second' }), 'work')
  rmSync(`${work}/in/report`)
  await volume('push', writeFiles(work, { other: 'later', added: 'later' }), 'work', '--delete')

  expect((await volume('log', 'work', 'in/report')).text).toMatch(
    /\n {4}delete +- {2}in\/report\n.*\n {4}change +6 B {2}in\/report\n.*\n {4}add +5 B/,
  )
  expect((await volume('log', 'work', '--paths', '1')).text).toMatch(/^.*\n {4}add +5 B {2}added\n {4}and more/)
  await expect(volume('log', 'work', 'report')).rejects.toThrow(/No snapshot that is kept has "report"/)
  const [, second, first] = await volume('log', 'work', 'in/report', '--json')
  const at = new Date(first.atMs).toISOString()
  expect(await volume('ls', 'work', 'in', '--at', at, '--json')).toMatchObject([{ name: 'report', size: 5 }])
  await expect(volume('ls', 'work', '--at', 'yesterday')).rejects.toThrow(/no snapshot from as early as/)
  await expect(volume('ls', '--at', 'now')).rejects.toThrow(/Give its name too/)

  // A folder of old states can go forwards and backwards.
  const old = workspace.path('old')
  await expect(volume('pull', 'work', old, '--at', '0fff')).rejects.toThrow(/keeps no snapshot "0fff"/)
  expect(existsSync(old)).toBe(false)
  await volume('pull', 'work', old, '--at', second.id)
  expect(filesIn(old)).toEqual({ 'in/report': 'second', other: 'first' })
  await volume('pull', 'work', old, '--at', 'now', '--delete')
  expect(filesIn(old)).toEqual(filesIn(work))
  await volume('pull', 'work', old, '--at', at, '--delete')
  expect(filesIn(old)).toEqual({ 'in/report': 'first', other: 'first' })

  await expect(volume('pull', 'work', work, '--at', at, '--force')).rejects.toThrow(/follows this volume/)
  await expect(volume('pull', 'work', dirname(work), '--at', at)).rejects.toThrow(/is not empty/)
  expect(await volume('restore', 'work', second.id.slice(0, 12), 'in/report', '--json')).toEqual({ changed: 1 })
  await volume('pull', 'work', work, '--delete')
  expect(filesIn(work)).toEqual({ 'in/report': 'second', other: 'later', added: 'later' })

  // It has seen nothing of the volume itself, so its push replaces and deletes nothing.
  expect(await volume('push', old, 'work', '--delete', '--json')).toMatchObject({ deleted: 0, conflicts: [{}, {}] })
  await expect(volume('pull', 'work', old, '--at', at)).rejects.toThrow(/follows this volume/)
})

test('a pull gets from its node only the part of a file that has changed', async () => {
  const [a, b] = [writeFiles(workspace.path('a'), { mail: randomBytes(4 << 20) }), workspace.path('b')]
  await volume('create', 'mail')
  await volume('push', a, 'mail')
  expect((await volume('pull', 'mail', b)).fetched).toBe(4 << 20)
  appendFileSync(`${a}/mail`, 'one more')
  await volume('push', a, 'mail')
  expect((await volume('pull', 'mail', b)).fetched).toBeLessThan(1 << 20)
  expect(readFileSync(`${b}/mail`).equals(readFileSync(`${a}/mail`))).toBe(true)
})

test('times are read as people type them', () => {
  const read = (text) => parseMoment(text, undefined, new Date(2026, 2, 1, 18))
  const typed = {
    ' "01B7C3" ': '01b7c3',
    '2d': '2d',
    '2  Hours ago': '2 Hours ago',
    'an hour ago': '1 hour ago',
    'last week': '1 week',
    Yesterday: '1d',
    today: '2026-03-01 0:00',
    '9:05': '2026-03-01 9:05',
    'yesterday at 3 PM': '2026-02-28 15:00',
    '2026-02-01': '2026-02-01',
  }
  expect(Object.keys(typed).map(read)).toEqual(Object.values(typed))
  for (const text of ['soon', '25:00', '2026-02-30', '7', '']) expect(() => read(text), text).toThrow(/Give an id from/)
})
