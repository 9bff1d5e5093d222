// A mount beside other writers, and a node that comes and goes.
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdir, open, readdir, readFile, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { Workspace } from '../support/processes.js'
import { MiB, run, sdkFor } from './support/clients.js'
import { treeOf } from './support/file-operations.js'
import { mounted } from './support/mounts.js'

const workspace = new Workspace()
const Bucket = 'work'
const dir = workspace.path('mount')
let node, s3, mount

beforeAll(async () => {
  node = await workspace.startNode()
  s3 = sdkFor(await node.json('s3', 'credentials'))
  await s3.createBucket({ Bucket })
  mount = await mounted(node, Bucket, dir)
})

afterAll(async () => {
  const ended = await mount.kill('SIGINT')
  await workspace.close()
  expect(ended).toMatchObject({ status: 0 })
})

/** `expect.poll` cannot tell tests apart that run at once. */
const until = (check) => vi.waitFor(check, { timeout: 90_000, interval: 100 })
const put = (Key, Body) => s3.putObject({ Bucket, Key, Body })
const read = (path) => readFile(`${dir}/${path}`, 'utf8')
const shell = (script) => run(workspace, 'sh', ['-ec', `cd "$MOUNT"; ${script}`], { MOUNT: dir })

/** What the volume holds under a prefix, with the marks of conflict copies cut short. */
async function stored(Prefix) {
  const files = {}
  for (const { Key } of (await s3.listObjectsV2({ Bucket, Prefix })).Contents ?? []) {
    const text = await (await s3.getObject({ Bucket, Key })).Body.transformToString()
    files[Key.slice(Prefix.length).replace(/ \(conflict .*\)/, ' (conflict)')] = text
  }
  return files
}

/** Puts a file, and waits until the mount shows it. */
async function given(path, text) {
  await put(path, text)
  await until(async () => expect((await stat(`${dir}/${path}`)).size).toBe(text.length))
}

const both = { doc: 'mine', 'doc (conflict)': 'their longer text' }

test.concurrent.for(['a longer version', 'short'])(
  'a file that has just become %j is read and added to as that',
  async (next) => {
    const folder = `whole${next.length}/`
    await given(`${folder}f`, '0123456789')
    await put(`${folder}f`, next)
    expect(await read(`${folder}f`)).toBe(next)
    await put(`${folder}f`, `${next}!`)
    await shell(`printf +tail >> ${folder}f`)
    await until(async () => expect(await stored(folder)).toEqual({ f: `${next}!+tail` }))
  },
)

test.concurrent('a stored backup that is moved over a file that has just been written takes its place', async () => {
  await shell('mkdir restored; cd restored; echo good >conf; cp conf conf.bak')
  await until(async () => expect(await stored('restored/')).toEqual({ conf: 'good\n', 'conf.bak': 'good\n' }))
  await shell('cd restored; echo broken >conf; mv conf.bak conf; echo >later')
  expect(await read('restored/conf')).toBe('good\n')
  await until(async () => expect(await stored('restored/')).toEqual({ conf: 'good\n', later: '\n' }))
})

test.concurrent('a file that is touched and then removed stays removed', async () => {
  await given('touched/old', 'stored')
  await shell('cd touched; touch old new; rm old new; echo >later')
  await until(async () => expect(await stored('touched/')).toEqual({ later: '\n' }))
  expect(await readdir(`${dir}/touched`)).toEqual(['later'])
})

test.concurrent('a file that is open for reading stays one version, whatever becomes of its path', async () => {
  const [first, second] = [randomBytes(9 * MiB), randomBytes(10 * MiB)]
  await given('steady/film', first)
  const file = await open(`${dir}/steady/film`)
  await file.read(Buffer.alloc(10), { position: 0 })
  await given('steady/film', second)
  await shell('mv steady moved-on; rm moved-on/film')
  expect(first.equals(await file.readFile().finally(() => file.close()))).toBe(true)
})

test('opening a file gives the current version while another program has an older one open', async () => {
  await given('followed/log', 'old')
  const held = await open(`${dir}/followed/log`)
  onTestFinished(() => held.close())
  await put('followed/log', 'new')
  // The listing tells the mount of the new version, while the kernel still has the name of the old one.
  await readdir(`${dir}/followed`)
  expect(await read('followed/log')).toBe('new')
  expect(await readFile(`/proc/self/fd/${held.fd}`, 'utf8')).toBe('old')
})

test.concurrent('the volume gets a file at fsync, and nothing of one that is half written', async () => {
  await given('synced/doc', 'old')
  const file = await open(`${dir}/synced/doc`, 'w')
  await file.write('ne')
  await writeFile(`${dir}/synced/later`, 'x')
  await until(async () => expect(await stored('synced/')).toHaveProperty('later'))
  expect(await stored('synced/')).toEqual({ doc: 'old', later: 'x' })
  await file.write('w')
  await file.sync()
  expect(await stored('synced/')).toEqual({ doc: 'new', later: 'x' })
  await file.close()
})

test.concurrent('cp -a, sed -i, touch and links leave what they would in a real folder', async () => {
  const real = workspace.path('real')
  await shell(`mkdir ${real}; cd ${real}; echo a >tool; chmod 750 tool; touch -d 2001-02-03 tool; echo a >text
    mkdir -m 700 own; ln -s ../tool own/link; cp -a . "$MOUNT/tools"
    for top in . "$MOUNT/tools"; do sed -i s/a/b/ $top/text; touch -d 2002-03-04 $top/text; done`)
  expect(await treeOf(`${dir}/tools`)).toEqual(await treeOf(real))
  await shell('sync tools/tool tools/text; mv tools/tool tools/own/; mv tools/own/tool tools/')
  const entries = await node.json('volume', 'ls', Bucket, 'tools')
  expect(entries).toMatchObject([{ mode: 0o700 }, { mtimeMs: Date.UTC(2002, 2, 4) }, { mode: 0o750 }])
  expect(await stored('tools/')).toEqual({ 'own/link': '../tool', text: 'b\n', tool: 'a\n' })
})

test.concurrent('a name that a volume cannot hold is refused at once', async () => {
  await mkdir(`${dir}/names`)
  await expect(writeFile(Buffer.from(`${dir}/names/\xff`, 'latin1'), '')).rejects.toMatchObject({ code: 'EILSEQ' })
  await expect(writeFile(`${dir}/names/${'n'.repeat(256)}`, '')).rejects.toMatchObject({ code: 'ENAMETOOLONG' })
})

test.concurrent.for(['before', 'after'])('a save by renaming %s its upload keeps an unseen write', async (when) => {
  await given(`${when}/doc`, 'first')
  await read(`${when}/doc`)
  await put(`${when}/doc`, 'their longer text')
  await writeFile(`${dir}/${when}/tmp`, 'mine')
  if (when === 'after') {
    await until(async () => expect(await stored('after/')).toHaveProperty('tmp'))
    await until(async () => expect((await stat(`${dir}/after/doc`)).size).toBe(17))
  }
  await rename(`${dir}/${when}/tmp`, `${dir}/${when}/doc`)
  await until(async () => expect(await stored(`${when}/`)).toEqual(both))
})

test.concurrent.for([
  { name: 'at-once', script: 'mv doc doc~; printf mine >doc; rm doc~', files: both },
  { name: 'listed', script: 'ls -l; mv doc doc~; printf mine >doc; ls -l; rm doc~', files: both },
  { name: 'swapped', script: 'printf mine >tmp; mv doc doc~; ls -l; mv tmp doc; rm doc~', files: both },
  { name: 'reread', script: 'cat doc; mv doc doc~; printf mine >doc; rm doc~', files: { doc: 'mine' } },
  { name: 'moved', script: 'ls -l; mv doc new', files: { new: 'their longer text' } },
  { name: 'removed', script: 'ls -l; printf x >x; rm doc', files: { x: 'x' } },
  { name: 'discarded', script: 'ls -l; printf x >x; mv doc old; rm old', files: { x: 'x' } },
])(
  'an unread version becomes a conflict copy only if a save took its place: $name',
  async ({ name, script, files }) => {
    const folder = `unread-${name}`
    await given(`${folder}/doc`, 'first')
    await read(`${folder}/doc`)
    await put(`${folder}/doc`, 'their longer text')
    if (script.startsWith('ls')) await until(async () => expect((await stat(`${dir}/${folder}/doc`)).size).toBe(17))
    await shell(`cd ${folder}; ${script}`)
    await until(async () => expect({ ...(await stored(`${folder}/`)), '': undefined }).toEqual(files))
  },
)

test.concurrent('a file that is held open across a write and a listing keeps both versions whole', async () => {
  await given('held/doc', 'mi')
  const file = await open(`${dir}/held/doc`, 'a')
  await file.write('ne')
  await put('held/doc', 'their longer text')
  await given('held/later', 'x')
  await file.close()
  await until(async () => expect(await stored('held/')).toEqual({ ...both, later: 'x' }))
})

test.concurrent('edits that follow one another make no conflict copy', async () => {
  await given('calm/doc', 'theirs')
  const steps = {
    'printf 1 > doc': { doc: '1' },
    'printf 2 >> doc': { doc: '12' },
    'printf 3 > tmp; mv tmp doc': { doc: '3' },
    'printf 4 > tmp': { doc: '3', tmp: '4' },
    'mv tmp doc': { doc: '4' },
    'mv doc doc~; printf 5 > doc; rm doc~': { doc: '5' },
  }
  for (const [script, files] of Object.entries(steps)) {
    await shell(`cd calm; ${script}`)
    await until(async () => expect(await stored('calm/')).toEqual(files))
  }
  await rm(`${dir}/calm/doc`)
  await until(async () => expect(await stored('calm/')).toEqual({ '': '' }))
})

test.concurrent('a file that was written through the mount shows later writes of the same size', async () => {
  await mkdir(`${dir}/fresh`)
  await writeFile(`${dir}/fresh/cfg`, 'port=1111')
  await until(async () => expect(await stored('fresh/')).toEqual({ cfg: 'port=1111' }))
  for (const text of ['port=2222', 'port=3333']) {
    await put('fresh/cfg', text)
    await until(async () => expect(await read('fresh/cfg')).toBe(text))
  }
})

test.concurrent('a new file that is deleted as its upload ends stays deleted', async () => {
  await mkdir(`${dir}/brief`)
  const left = new Set(Array.from({ length: 24 }, (_, index) => `brief/${index}`))
  for (const path of left) await writeFile(`${dir}/${path}`, path)
  while (left.size > 0) {
    const { Contents } = await s3.listObjectsV2({ Bucket, Prefix: 'brief/' })
    for (const { Key } of Contents) if (left.delete(Key)) await rm(`${dir}/${Key}`)
  }
  await until(async () => expect(await stored('brief/')).toEqual({ '': '' }))
})

test.concurrent('an upload that fails deletes nothing', async () => {
  await mkdir(`${dir}/failed`)
  const file = await open(`${dir}/failed/x`, 'w')
  await file.write('mine')
  await put('failed/x/precious', 'theirs')
  await file.close()
  await mount.printed('stderr', /"failed\/x" is not stored yet/)
  expect(await stored('failed/')).toEqual({ 'x/precious': 'theirs' })
  await s3.deleteObject({ Bucket, Key: 'failed/x/precious' })
  await until(async () => expect(await stored('failed/')).toEqual({ x: 'mine' }))
})

test.concurrent('a folder that only looks empty is not removed', async () => {
  await put('hidden//x', 'kept')
  await until(async () => expect(await readdir(`${dir}/hidden`)).toEqual([]))
  await expect(rmdir(`${dir}/hidden`)).rejects.toThrow()
  expect(await stored('hidden/')).toEqual({ '/x': 'kept' })
})

test("a mount outlasts new credentials and a restart, and tells nothing to whoever takes the node's port", async () => {
  s3 = sdkFor(await node.json('s3', 'credentials', '--rotate'))
  await mkdir(`${dir}/rotated`)
  const { port } = new URL((await node.json('webdav', 'credentials')).url)
  await node.process.kill()
  let connections = 0
  const stranger = createServer((_request, response) => response.end()).on('connection', () => connections++)
  await once(stranger.listen(Number(port), '127.0.0.1'), 'listening')
  // It may fail, or be tried again until the node is back.
  const meanwhile = Promise.allSettled([mkdir(`${dir}/meanwhile`)])
  // The port is taken, so the node comes back on another.
  await node.start()
  await meanwhile
  await mkdir(`${dir}/again`)
  expect(await stored('again/')).toEqual({ '': '' })
  stranger.close()
  expect(connections).toBe(0)
})
