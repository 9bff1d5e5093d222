import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { BIN, LOOPBACK, Workspace } from '../support/processes.js'

const ABSENT = 'bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e'

const workspace = new Workspace()
let node
beforeAll(async () => {
  node = await workspace.startNode()
})
afterAll(() => workspace.close())

function failure(status, message) {
  return { status, stdout: '', stderr: expect.stringMatching(message) }
}

function newFolder() {
  const path = workspace.path('folder')
  mkdirSync(path)
  return path
}

async function takenPort() {
  const server = createServer().listen(0, '127.0.0.1')
  onTestFinished(() => server.close())
  await once(server, 'listening')
  return server.address().port
}

test.each([
  [['stats'], /Did you mean/],
  [['cat', 'nonsense\u001b[2J'], /\\u001b\[2J.*is not a CID/],
  [['cat', `${ABSENT}/../x`], /contains "\.\."/],
  [['get', ABSENT], /--output/],
  [['forget'], /either a peer id or --lost/],
  [['rm', 'photos'], /Give a CID, or .* a pin's id/],
  [['kv', 'put', 'key', 'value', '--space', ''], /--space.*It is empty/],
  [['start', ...LOOPBACK, '--tls-cert', 'cert.pem'], /both --tls-cert and --tls-key/],
  [['start', ...LOOPBACK, '--trash', '31d'], /30d at most/],
  [['invite', '--role', 'king'], /member, writer/],
  [['start', ...LOOPBACK, '--join', 'nonsense'], /not an invite/],
  [['start', ...LOOPBACK, '--join', 'ringstore1abcdefgh'], /damaged or cut short/],
  [['start', '--listen', '127.0.0.1:4001'], /--listen "127\.0\.0\.1:4001" is not a multiaddr/],
  [['start', ...LOOPBACK, '--replicas', '0'], /from 1 to 8/],
  [['start', ...LOOPBACK, '--repair-delay', '5'], /Give it a unit/],
])('%j is wrong usage, and touches nothing', async (args, message) => {
  const unused = workspace.folder()
  expect(await unused.run(...args)).toMatchObject(failure(2, message))
  expect(existsSync(unused.dataDir)).toBe(false)
})

test('with no node running, a command names the folder and says what to do', async () => {
  expect(await workspace.spawn('status').exited).toMatchObject(failure(1, /No node is running on .*default.*start/))
})

test('a CID or path that is not there is "not found"', async () => {
  const output = workspace.path('output')
  expect(await node.run('get', ABSENT, '-o', output)).toMatchObject(failure(3, ABSENT))
  expect(existsSync(output)).toBe(false)
  const empty = await node.text('add', newFolder())
  expect(await node.run('cat', `${empty}/x`)).toMatchObject(failure(3, /There is no "x"/))
  expect(await node.run('cat', empty)).toMatchObject(failure(1, /is a folder/))
})

test('what cannot be stored is named before anything is sent', async () => {
  const { storedBytes } = await node.json('status')
  const withPipe = newFolder()
  writeFileSync(`${withPipe}/a`, Buffer.alloc(3_000_000, 1))
  execFileSync('mkfifo', [`${withPipe}/pipe`])
  expect(await node.run('add', withPipe)).toMatchObject(failure(1, /pipe": it is a named pipe/))
  expect(await node.run('add', 'absent')).toMatchObject(failure(1, /Cannot read "absent": no such file/))
  expect(await node.run('add', node.dataDir)).toMatchObject(failure(1, /data folder, and holds its keys/))

  const withLatin1 = newFolder()
  symlinkSync(Buffer.from('café', 'latin1'), `${withLatin1}/link`)
  expect(await node.run('add', withLatin1)).toMatchObject(failure(1, /not valid UTF-8/))
  expect(await node.json('status')).toMatchObject({ storedBytes })
})

test('a second start on a folder in use is refused, and changes nothing for the first', async () => {
  const read = () => ['control.json', 'flags.json'].map((name) => readFileSync(`${node.dataDir}/${name}`, 'utf8'))
  const before = read()
  const { http, peerId } = await node.json('status')
  expect(await node.run('start', '--repair-delay', '1s')).toMatchObject(failure(1, /in use/))
  expect(await node.run('start', '--http', new URL(http).host)).toMatchObject(failure(1, /in use by another node/))
  expect(read()).toEqual(before)
  expect(await node.json('status')).toMatchObject({ peerId })
})

test('a port in use is named, and the flag is not remembered', async () => {
  const port = await takenPort()
  const folder = workspace.folder()
  const inUse = failure(1, new RegExp(`${port}.*in use`))
  expect(await folder.run('start', ...LOOPBACK, '--http', `127.0.0.1:${port}`)).toMatchObject(inUse)
  expect(await folder.run('start', '--listen', `/ip4/127.0.0.1/tcp/${port}`)).toMatchObject(inUse)
  expect(existsSync(`${folder.dataDir}/flags.json`)).toBe(false)
})

test('a folder from a newer version is refused', async () => {
  const dataDir = newFolder()
  writeFileSync(`${dataDir}/ringstore.version`, '999\n')
  expect(await workspace.folder(dataDir).run('start', ...LOOPBACK)).toMatchObject(failure(1, /newer version/))
})

test('--bootstrap without an invite does not found a ring', async () => {
  const { addresses } = await node.json('status')
  const started = await workspace.folder().run('start', ...LOOPBACK, '--bootstrap', addresses[0])
  expect(started).toMatchObject(failure(1, /invite/))
})

test('a --min-copies above the copies that the ring keeps is refused at the start, and is not remembered', async () => {
  const own = new Workspace()
  onTestFinished(() => own.close())
  const [host] = await own.startRing(1)
  await host.process.kill('SIGTERM')
  const refused = await host.run('start', '--min-copies', '4')
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('--min-copies can be 3 at most') })
  await host.start()
  expect(await host.status()).toMatchObject({ phase: 'settled' })
})

test('a Node that is too old is told the way round it', () => {
  const pretend = 'data:text/javascript,Object.defineProperty(process.versions,"node",{value:"20.1.0"})'
  const run = () => execFileSync(process.execPath, ['--import', pretend, BIN, '--version'], { stdio: 'pipe' })
  expect(run).toThrow(/this is Node 20\.1\.0[^]*npm install node@24/)
})
