// What the WebDAV port does when a volume changes between a request's checks and its commit.
import { expect, onTestFinished, test, vi } from 'vitest'
import { UnavailableError } from '../../src/errors.ts'
import { Gateways } from '../../src/gateways/gateways.ts'
import { MOUNT_HEADER } from '../../src/gateways/mount/protocol.ts'
import { Turn } from '../../src/registers/turn.ts'
import { OPEN_VOLUMES } from '../../src/web/limits.ts'
import { send } from '../gateways/support/clients.js'
import { folder, node } from '../support/nodes.js'

async function served(leniency) {
  const member = await node({ dataDir: folder(), found: true })
  const gateways = new Gateways(folder(), { node: () => member, isPublic: false, leniency })
  onTestFinished(() => gateways.close())
  await gateways.listen('webdav', { host: '127.0.0.1', port: 0 })
  const authorization = `Bearer ${(await gateways.credentials.get()).secretAccessKey}`
  const ask = (method, path, headers, body) =>
    send(gateways.urls.webdav, path, { method, headers: { authorization, ...headers }, body })
  return { member, ask, volume: await member.volumes.create('work') }
}

/** Has another writer store `doc` just before each of the gateway's calls of that name. */
function interrupt({ member, volume }, call) {
  const open = member.volumes.open.bind(member.volumes)
  member.volumes.open = async (...given) => {
    const opened = await open(...given)
    async function interrupted(...args) {
      await volume.writeFile('doc', 'other', { mtimeMs: 1 })
      return opened[call](...args)
    }
    return Object.create(opened, { [call]: { value: interrupted } })
  }
}

async function filesIn(volume) {
  const files = {}
  for (const name of await volume.readdir())
    files[name.replace(/ \(conflict .*\)/, ' (conflict)')] = await volume.readFile(name, { encoding: 'utf8' })
  return files
}

test.for([
  ['PUT', 'writeFile', 'mine', { doc: 'mine', 'doc (conflict)': 'other' }],
  ['DELETE', 'rm', undefined, { doc: 'other' }],
])('a %s keeps a version that is stored after its first checks', async ([method, call, body, files]) => {
  const setup = await served()
  const { ask, volume } = setup
  interrupt(setup, call)
  await volume.writeFile('doc', 'first')
  const { version } = await volume.stat('doc')
  expect(await ask(method, '/work/doc', { 'if-match': `"${version}"` }, body)).toMatchObject({ status: 412 })
  expect(await filesIn(volume)).toEqual({ doc: 'other' })

  // A condition that is only about locks makes no transaction.
  await volume.writeFile('doc', 'first')
  expect(await ask(method, '/work/doc', { if: '(Not <DAV:no-lock>)' }, body)).toMatchObject({ status: 204 })
  expect(await filesIn(volume)).toEqual(files)
})

test.for([
  ['MOVE', 'rename'],
  ['COPY', 'cp'],
])('a %s that may not overwrite fails if a file has just appeared at its destination', async ([method, call]) => {
  const setup = await served()
  await setup.volume.writeFile('draft', 'mine')
  interrupt(setup, call)
  const headers = { destination: '/work/doc', overwrite: 'F' }
  expect(await setup.ask(method, '/work/draft', headers)).toMatchObject({ status: 412 })
  expect(await filesIn(setup.volume)).toEqual({ doc: 'other', draft: 'mine' })
})

test('with allowStale, a rename goes on while transactions are unavailable, and keeps a file that it has missed', async () => {
  const setup = await served({ allowStale: true })
  await setup.volume.writeFile('draft', 'mine')
  const turns = vi.spyOn(Turn, 'take').mockRejectedValue(new UnavailableError('No host can lead a transaction.'))
  onTestFinished(() => turns.mockRestore())
  interrupt(setup, 'rename')
  const headers = { destination: '/work/doc', overwrite: 'F' }
  expect(await setup.ask('MOVE', '/work/draft', headers)).toMatchObject({ status: 201 })
  expect(await filesIn(setup.volume)).toEqual({ doc: 'mine', 'doc (conflict)': 'other' })
})

test('an Overwrite that is neither T nor F replaces nothing', async () => {
  const { ask, volume } = await served()
  for (const name of ['draft', 'doc']) await volume.writeFile(name, name)
  for (const overwrite of ['false', ['F', 'F']])
    expect(await ask('MOVE', '/work/draft', { destination: '/work/doc', overwrite })).toMatchObject({ status: 400 })
  expect(await filesIn(volume)).toEqual({ doc: 'doc', draft: 'draft' })
})

test.for([
  ['chmod', { mode: 0o600 }],
  ['utimes', { mtimeMs: 5000 }],
])("a mount's %s neither changes another writer's version nor takes it for its own", async ([call, change]) => {
  const setup = await served()
  await setup.volume.writeFile('doc', 'first')
  const { version } = await setup.volume.stat('doc')
  interrupt(setup, call)
  const asked = {
    volume: 'work',
    volumeId: setup.volume.id,
    call: 'amend',
    args: { path: 'doc', version, ...change },
  }
  const { text } = await setup.ask('POST', '/', { [MOUNT_HEADER]: encodeURIComponent(JSON.stringify(asked)) })
  expect(text).toBe('null')
  expect(await setup.volume.stat('doc')).toMatchObject({ mode: 0o644, mtimeMs: 1 })
})

test('a write to a volume that has just been removed and made again goes to the new one', async () => {
  const { member, ask } = await served()
  // The gateway is to have the old volume's handle still, however slow the machine is.
  const { freshMs } = OPEN_VOLUMES
  OPEN_VOLUMES.freshMs = Infinity
  onTestFinished(() => void (OPEN_VOLUMES.freshMs = freshMs))
  expect(await ask('MKCOL', '/work/old')).toMatchObject({ status: 201 })
  await member.volumes.remove('work')
  const volume = await member.volumes.create('work')
  expect(await ask('MKCOL', '/work/new')).toMatchObject({ status: 201 })
  expect(await volume.readdir()).toEqual(['new'])
})
