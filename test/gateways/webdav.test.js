import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { open, writeFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { snapshot } from '../support/trees.js'
import { MiB, run, send, sharedRing, writeTree } from './support/clients.js'

const { workspace, nodes } = sharedRing()
const [node, other] = nodes
const PROTOCOLS = fileURLToPath(new URL('../../protocols', import.meta.url))

let access

beforeAll(async () => {
  access = await node.json('webdav', 'credentials')
  for (const name of ['dav', 'mounted']) await node.text('volume', 'create', name)
})

function dav(method, path, options) {
  return send(access.url, path, { method, auth: `${access.user}:${access.password}`, ...options })
}

async function mount(dir, through = node) {
  const running = through.spawn('mount', 'mounted', dir)
  onTestFinished(() => running.kill('SIGINT'))
  await running.printed('stdout', /^mounted/)
  return running
}

test.each(['basic', 'copymove', 'http', 'props', 'locks'])('litmus passes its %s suite', async (suite) => {
  const output = await run(workspace, 'litmus', [`${access.url}/dav/`, access.user, access.password], { TESTS: suite })
  expect(output).toMatch(/: of (\d+) tests run: \1 passed, 0 failed/)
})

test('it needs the password, keeps names as text, and runs no stored page', async () => {
  expect(await send(access.url, '/dav/', { method: 'PROPFIND' })).toMatchObject({ status: 401 })
  expect(await dav('GET', '/dav/', { auth: `${access.user}:wrong` })).toMatchObject({ status: 401 })
  const path = `/dav/${encodeURIComponent('<b>&"\n.html')}`
  expect(await dav('PUT', path, { body: '<script></script>' })).toMatchObject({ status: 201 })
  expect((await dav('GET', path)).headers['content-security-policy']).toMatch(/^sandbox/)
  for (const method of ['GET', 'PROPFIND']) {
    const { text } = await dav(method, '/dav/')
    expect([text.includes('%3Cb%3E%26%22%0A.html'), text.includes('<b>')]).toEqual([true, false])
  }
  expect((await dav('PROPFIND', '/')).text).toContain('<D:href>/mounted/</D:href>')
  expect(await dav('GET', '/dav/../mounted/')).toMatchObject({ status: 400 })
  expect(await dav('DELETE', '/dav/')).toMatchObject({ status: 403 })
  expect(
    await dav('PROPFIND', '/dav/', { body: '<a>'.repeat(100_000), headers: { connection: 'keep-alive' } }),
  ).toMatchObject({ status: 413 })
})

test('cp, mv, rm, diff and git work on a mount, and Ctrl-C stores what was written last', async () => {
  const source = writeTree(workspace.path('source'), {
    'a b/ü+%#?.txt': 'odd',
    'a b/large': randomBytes(3 * MiB),
    empty: '',
    gone: 'soon',
  })
  const dir = workspace.path('mount')
  const shell = (script) => run(workspace, 'sh', ['-ec', script], { SOURCE: source, MOUNT: dir, PROTOCOLS })
  await shell(
    'cp -r "$PROTOCOLS" repo; cd repo; git init -q; git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm first',
  )

  const first = await mount(dir)
  // The folder is moved while its files are still to be uploaded.
  await shell(
    'cp -r "$SOURCE" "$MOUNT/tree"; cd "$MOUNT"; mv tree moved; diff -r "$SOURCE" moved; mv moved/empty moved/void; rm moved/gone',
  )
  await shell('git clone -q --template= repo "$MOUNT/clone"; cd "$SOURCE"; mv empty void; rm gone')
  await writeFile(`${dir}/last`, 'written just before Ctrl-C')
  expect(await first.kill('SIGINT')).toMatchObject({ status: 0 })
  expect(readdirSync(dir)).toEqual([])
  expect(statSync(dir).dev).toBe(statSync(workspace.root).dev)

  // Its cache has gone, so all that this one reads comes from the ring.
  const second = await mount(dir)
  await shell(
    'diff -r "$SOURCE" "$MOUNT/moved"; cd "$MOUNT/clone"; git fsck --strict; diff -r -x .git . "$PROTOCOLS"; cd ..; rm -r clone',
  )
  expect(await second.kill('SIGINT')).toMatchObject({ status: 0 })

  const pulled = workspace.path('pulled')
  await other.text('volume', 'pull', 'mounted', pulled)
  expect(readdirSync(pulled)).toEqual(['last', 'moved'])
  expect(readFileSync(`${pulled}/last`, 'utf8')).toBe('written just before Ctrl-C')
  expect(snapshot(`${pulled}/moved`)).toEqual(snapshot(source))
})

test('what a mount could not store is named, and the next one stores it', async () => {
  const lone = await workspace.startNode()
  await lone.text('volume', 'create', 'mounted')
  const dir = workspace.path('mount')
  const first = await mount(dir, lone)
  // A file is sent only once it has been closed.
  const file = await open(`${dir}/late`, 'w')
  await file.write('kept')
  await lone.process.kill()
  await file.close()
  expect(await first.kill('SIGINT')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/"late"\) did not reach the ring/),
  })

  await lone.start()
  expect(await (await mount(dir, lone)).kill('SIGINT')).toMatchObject({ status: 0 })
  expect(await lone.json('volume', 'ls', 'mounted')).toMatchObject([{ path: 'late', size: 4 }])
})

test('mount says how to get rclone, and hides no files', async () => {
  const bare = workspace.folder(node.dataDir, { env: { PATH: workspace.root } })
  expect(await bare.run('mount', 'dav', workspace.path('mount'))).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('apt install rclone'),
  })
  writeFileSync(`${workspace.root}/file`, '')
  expect(await node.run('mount', 'dav', workspace.root)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('is not empty'),
  })
})
