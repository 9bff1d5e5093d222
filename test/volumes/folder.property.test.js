import * as fs from 'node:fs/promises'
import { join } from 'node:path'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { folder, testnet } from '../support/nodes.js'
import { holds } from '../support/properties.js'

// `a.b` sorts between `a` and `a/`, and `a0` right after all that is in `a/`.
const paths = fc
  .array(fc.constantFrom('a', 'a', 'a.b', 'a0', 'é'), { minLength: 1, maxLength: 3, size: 'small' })
  .chain((names) => fc.constantFrom(names.slice(0, 1), names.slice(0, 2), names))
  .map((names) => names.join('/'))
const contents = fc
  .tuple(fc.constantFrom(0, 3, 4096, 4097), fc.nat(255))
  .map(([size, byte]) => Buffer.alloc(size, byte))
const call = (name, ...args) => fc.tuple(fc.constant(name), ...args)
const calls = fc.oneof(
  { weight: 3, arbitrary: call('writeFile', paths, contents, fc.constantFrom({}, { flag: 'wx' })) },
  { weight: 3, arbitrary: call('mkdir', paths, fc.record({ recursive: fc.boolean() })) },
  { weight: 4, arbitrary: call('rename', paths, paths) },
  call('rm', paths, fc.record({ recursive: fc.boolean() })),
  call('rmdir', paths),
  call('chmod', paths, fc.constantFrom(0o700, 0o751)),
  call(
    'readFile',
    fc.oneof(
      paths,
      paths.map((path) => `${path}/`),
    ),
  ),
  call('readdir', paths),
)

/** The same calls, on a folder. */
function onDisk(root) {
  const rooted =
    (name) =>
    (path, ...rest) =>
      fs[name](join(root, path), ...rest)
  const names = ['writeFile', 'mkdir', 'rm', 'rmdir', 'chmod', 'readFile', 'readdir', 'stat']
  return {
    ...Object.fromEntries(names.map((name) => [name, rooted(name)])),
    rename: (from, to) => fs.rename(join(root, from), join(root, to)),
  }
}

async function outcome(files, [name, ...args]) {
  try {
    const result = await files[name](...args)
    return name === 'readFile' ? Buffer.from(result).toString('hex') : name === 'readdir' ? result.toSorted() : 'done'
  } catch (error) {
    return error.code ?? error
  }
}

async function everything(files) {
  const found = (await files.readdir('', { recursive: true })).toSorted()
  return Promise.all(
    found.map(async (path) => {
      const stats = await files.stat(path)
      return [path, stats.mode & 0o777, stats.isFile() && [stats.size, await outcome(files, ['readFile', path])]]
    }),
  )
}

test('a volume answers and fails as a real folder does, over random calls', async () => {
  process.umask(0o022)
  const [{ volumes }] = (await testnet(1)).nodes
  let runs = 0
  await holds(
    fc.asyncProperty(fc.array(calls, { minLength: 30, maxLength: 60 }), async (steps) => {
      const [volume, real] = [await volumes.create(`run ${runs++}`), onDisk(folder())]
      for (const step of steps) expect([step, await outcome(volume, step)]).toEqual([step, await outcome(real, step)])
      expect(await everything(volume)).toEqual(await everything(real))
    }),
    25,
  )
})
