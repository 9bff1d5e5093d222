// A volume's writes that have a condition, and the options that let one commit do all that such a write needs.
import { afterAll, beforeAll, expect, test } from 'vitest'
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
  ['writeFile', 'doc', (dir) => [`${dir}/doc`, 'x'.repeat(9000)]],
  ['mkdir', undefined, (dir) => [`${dir}/new`]],
  ['symlink', undefined, (dir) => ['doc', `${dir}/new`]],
  ['rename', 'other', (dir) => [`${dir}/doc`, `${dir}/other`]],
  ['cp', 'other', (dir) => [`${dir}/doc`, `${dir}/other`]],
  ['rm', 'doc', (dir) => [`${dir}/doc`]],
  ['rmdir', 'empty', (dir) => [`${dir}/empty`]],
  ['chmod', 'doc', (dir) => [`${dir}/doc`, 0o600]],
  ['utimes', 'doc', (dir) => [`${dir}/doc`, 1, 1]],
  ['updateMetadata', 'doc', (dir) => [`${dir}/doc`, () => ({ a: 'b' })]],
])('%s is made only if its condition holds for the path that it writes', async ([call, name, argumentsIn]) => {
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

test('a call with a condition keeps its place among calls that are not awaited', async () => {
  await Promise.all([
    volume.writeFile('first', 'text'),
    volume.rename('first', 'second', { onlyIf: (taken) => taken === undefined }),
    volume.rename('second', 'third'),
  ])
  expect(await theirs.readFile('third', 'utf8')).toBe('text')
})

test.for([
  ['rename', 'file', 'full', ['folder', 'folder/a', 'full']],
  ['rename', 'folder', 'file', ['file', 'file/a', 'full', 'full/b']],
  ['cp', 'folder', 'full', ['file', 'folder', 'folder/a', 'full', 'full/a']],
])('with overwrite, %s puts the %s in the place of "%s"', async ([call, from, to, left]) => {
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
