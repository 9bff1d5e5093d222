// A volume's writes that have a condition, and the options that let one commit do all that such a write needs.
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { SwapInDoubtError, Turn } from '../../src/registers/turn.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { withSecret } from '../support/nodes.js'

let ring, volume, theirs

beforeAll(async () => {
  ring = await createTestnet(3)
  volume = await (await withSecret(ring.nodes[0])).volumes.create('work')
  theirs = await ring.nodes[1].volumes.open(await volume.share({ write: true }))
})
afterAll(() => ring.stop())

const write = (...paths) => Promise.all(paths.map((path) => volume.writeFile(path, path, { recursive: true })))

test('two nodes that each replace only the version that they have read lose no update', async () => {
  await volume.writeFile('count', '0')
  async function increment(through) {
    const entry = await through.open('count')
    const next = `${Number(await new Response(ReadableStream.from(entry.read())).text()) + 1}`
    await through.writeFile('count', next, { onlyIf: (now) => now?.version === entry.version }).catch((error) => {
      if (error.code !== 'ECONDITION') throw error
      return increment(through)
    })
  }
  await Promise.all([volume, theirs].flatMap((through) => [1, 2, 3, 4].map(() => increment(through))))
  expect(await theirs.readFile('count', 'utf8')).toBe('8')
  expect((await volume.readdir()).filter((name) => name.startsWith('count'))).toEqual(['count'])
})

test.for([
  { call: 'writeFile', name: 'doc', argumentsIn: (dir) => [`${dir}/doc`, 'x'.repeat(9000)] },
  { call: 'mkdir', name: undefined, argumentsIn: (dir) => [`${dir}/new`] },
  { call: 'symlink', name: undefined, argumentsIn: (dir) => ['doc', `${dir}/new`] },
  { call: 'rename', name: 'other', argumentsIn: (dir) => [`${dir}/doc`, `${dir}/other`] },
  { call: 'cp', name: 'other', argumentsIn: (dir) => [`${dir}/doc`, `${dir}/other`] },
  { call: 'rm', name: 'doc', argumentsIn: (dir) => [`${dir}/doc`] },
  { call: 'rmdir', name: 'empty', argumentsIn: (dir) => [`${dir}/empty`] },
  { call: 'chmod', name: 'doc', argumentsIn: (dir) => [`${dir}/doc`, 0o600] },
  { call: 'utimes', name: 'doc', argumentsIn: (dir) => [`${dir}/doc`, 1, 1] },
  { call: 'updateMetadata', name: 'doc', argumentsIn: (dir) => [`${dir}/doc`, () => ({ a: 'b' })] },
])('$call is made only if its condition holds for the path that it writes', async ({ call, name, argumentsIn }) => {
  await write(`${call}/doc`, `${call}/other`)
  await volume.mkdir(`${call}/empty`)
  const entries = () => Array.fromAsync(theirs.walk(call))
  const before = await entries()
  const attempt = (onlyIf) => volume[call](...argumentsIn(call), { onlyIf })
  await expect(attempt(() => false)).rejects.toMatchObject({ name: 'InvalidInputError', code: 'ECONDITION' })
  await expect(attempt(() => Promise.reject(new RangeError('Mine.')))).rejects.toThrow(RangeError)
  await expect(attempt(before[0].version)).rejects.toThrow(/"onlyIf" is a function/)
  expect(await entries()).toEqual(before)
  await attempt(async (entry, find) => entry?.name === name && (await find(`./${call}/doc`)).isFile())
  expect(await entries()).not.toEqual(before)
})

test('an abort ends a condition that hangs, and one that comes too late says that the outcome is unknown', async () => {
  const [early, late] = [new AbortController(), new AbortController()]
  const hang = () => new Promise(() => early.abort(new RangeError('Enough.')))
  await expect(volume.mkdir('aborted', { onlyIf: hang, signal: early.signal })).rejects.toThrow(RangeError)

  const swap = Reflect.get(Turn.prototype, 'swap')
  const spy = vi.spyOn(Turn.prototype, 'swap').mockImplementation(async function (root) {
    const copies = await swap.call(this, root)
    if (root === undefined) return copies
    late.abort()
    throw new SwapInDoubtError('The reply was lost.')
  })
  const error = await volume.writeFile('aborted', 'mine', { flag: 'wx', signal: late.signal }).catch((thrown) => thrown)
  spy.mockRestore()
  expect(error.name).toBe('OutcomeUnknownError')
  expect(await error.retry()).toMatchObject({ degraded: false })
  expect(await theirs.readFile('aborted', 'utf8')).toBe('mine')
})

test('a call with a condition keeps its place among calls that are not awaited', async () => {
  await Promise.all([
    volume.writeFile('draft', 'text', { flag: 'wx' }),
    volume.rename('draft', 'first'),
    volume.rename('first', 'second', { onlyIf: (taken) => taken === undefined }),
    volume.rename('second', 'third'),
  ])
  expect(await theirs.readFile('third', 'utf8')).toBe('text')
})

test.for([
  { call: 'rename', from: 'file', to: 'full', left: ['folder', 'folder/a', 'full'] },
  { call: 'rename', from: 'folder', to: 'file', left: ['file', 'file/a', 'full', 'full/b'] },
  { call: 'cp', from: 'folder', to: 'full', left: ['file', 'folder', 'folder/a', 'full', 'full/a'] },
])('with overwrite, $call puts $from in the place of $to', async ({ call, from, to, left }) => {
  const dir = `${call} ${from}`
  await write(`${dir}/file`, `${dir}/folder/a`, `${dir}/full/b`)
  const options = call === 'cp' ? { recursive: true } : {}
  const relocate = (a, b, overwrite) => volume[call](`${dir}/${a}`, `${dir}/${b}`, { ...options, overwrite })
  await expect(relocate(from, to, false)).rejects.toMatchObject({ name: 'InvalidInputError' })
  await expect(relocate('absent', 'full', true)).rejects.toMatchObject({ code: 'ENOENT' })
  await expect(relocate('full/b', 'full', true)).rejects.toMatchObject({ name: 'InvalidInputError' })
  await relocate(from, to, true)
  expect(await theirs.readdir(dir, { recursive: true })).toEqual(left)
})
