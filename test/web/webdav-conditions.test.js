// WebDAV's conditions, through the gateways of three nodes at once.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { Gateways } from '../../src/gateways/gateways.ts'
import { Turn } from '../../src/registers/turn.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { send } from '../gateways/support/clients.js'
import { folder, testnet, withSecret } from '../support/nodes.js'

const ROUNDS = 4
const LOCK = '<lockinfo xmlns="DAV:"><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>'
const setting = (properties) => `<propertyupdate xmlns="DAV:"><set><prop>${properties}</prop></set></propertyupdate>`
let ring, volume

beforeAll(async () => {
  ring = await createTestnet(3)
  volume = await (await withSecret(ring.nodes[0])).volumes.create('work')
  const token = await volume.share({ write: true })
  for (const member of ring.nodes.slice(1)) await (await withSecret(member)).volumes.open(token, { name: 'work' })
})
afterAll(() => ring.stop())

/** Starts a gateway, and gives a function that sends it a request about the volume. */
async function gatewayOn(member, leniency) {
  const gateways = new Gateways(folder(), { node: () => member, isPublic: false, leniency })
  onTestFinished(() => gateways.close())
  await gateways.listen('webdav', { host: '127.0.0.1', port: 0 })
  const authorization = `Bearer ${(await gateways.credentials.get()).secretAccessKey}`
  return (method, path, headers, body) =>
    send(gateways.urls.webdav, `/work/${path}`, { method, headers: { authorization, ...headers }, body })
}

async function filesIn(dir, from = volume) {
  const files = {}
  for await (const { path, type } of from.walk(dir))
    if (type === 'file') files[path.slice(dir.length + 1)] = await from.readFile(path, 'utf8')
  return files
}

/**
 * Each race is in a folder that has the files `doc`, `0`, `1`, `2` and `sub/inner`, each with its name as its content.
 * `ask` gives the request of one of the three gateways, and `leaves` the changes that only the winner's makes.
 */
const RACES = {
  'PUT with If-None-Match': {
    ask: ({ index }) => ['PUT', 'new', { 'if-none-match': '*' }, `${index}`],
    leaves: (index) => ({ new: `${index}` }),
  },
  'PUT with If-Match': {
    ask: ({ index, etag }) => ['PUT', 'doc', { 'if-match': etag }, `${index}`],
    leaves: (index) => ({ doc: `${index}` }),
  },
  'a streamed PUT with If-Match': {
    ask: ({ index, etag }) => ['PUT', 'doc', { 'if-match': etag }, `${index}`.repeat(300_000)],
    leaves: (index) => ({ doc: `${index}`.repeat(300_000) }),
  },
  'PUT with If-Unmodified-Since': {
    ask: ({ index }) => ['PUT', 'doc', { 'if-unmodified-since': new Date(5000).toUTCString() }, `${index}`],
    leaves: (index) => ({ doc: `${index}` }),
  },
  'DELETE or PUT with an ETag in the If header': {
    ask: ({ index, etag }) =>
      index === 0 ? ['PUT', 'doc', { if: `([${etag}])` }, '0'] : ['DELETE', 'doc', { if: `([${etag}])` }],
    leaves: (index) => ({ doc: index === 0 ? '0' : undefined }),
  },
  'MOVE with Overwrite: F': {
    ask: ({ index, url }) => ['MOVE', `${index}`, { destination: `${url}/new`, overwrite: 'F' }],
    leaves: (index) => ({ new: `${index}`, [index]: undefined }),
  },
  'COPY with Overwrite: F': {
    ask: ({ index, url }) => ['COPY', `${index}`, { destination: `${url}/new`, overwrite: 'f' }],
    leaves: (index) => ({ new: `${index}` }),
  },
  "MOVE with the destination's ETag in the If header": {
    ask: ({ index, url, etag }) => ['MOVE', `${index}`, { destination: `${url}/doc`, if: `<${url}/doc> ([${etag}])` }],
    leaves: (index) => ({ doc: `${index}`, [index]: undefined }),
  },
  'MOVE with If-Match, where a loser must not remove the folder that it would have replaced': {
    ask: ({ index, url, etag }) => ['MOVE', 'doc', { destination: `${url}/${index || 'sub'}`, 'if-match': etag }],
    leaves: (index) => ({
      doc: undefined,
      ...(index === 0 ? { sub: 'doc', 'sub/inner': undefined } : { [index]: 'doc' }),
    }),
  },
  'PROPPATCH of the time with If-Match': {
    ask: ({ index, etag }) => [
      'PROPPATCH',
      'doc',
      { 'if-match': etag },
      setting(`<lastmodified>${index + 9}</lastmodified><by xmlns="x">${index}</by>`),
    ],
    leaves: () => ({}),
  },
  'MKCOL or LOCK with If-None-Match': {
    ask: ({ index }) =>
      index === 0 ? ['LOCK', 'new', { 'if-none-match': '*' }, LOCK] : ['MKCOL', 'new', { 'if-none-match': '*' }],
    leaves: (index) => (index === 0 ? { new: '' } : {}),
  },
}

test.for(Object.entries(RACES))('of three gateways that race, one wins: %s', async ([, { ask, leaves }]) => {
  const gateways = await Promise.all(ring.nodes.map((member) => gatewayOn(member)))
  const files = Object.fromEntries(['doc', '0', '1', '2', 'sub/inner'].map((name) => [name, name]))
  for (let round = 0; round < ROUNDS; round++) {
    const dir = crypto.randomUUID()
    await Promise.all(
      Object.keys(files).map((name) => volume.writeFile(`${dir}/${name}`, name, { recursive: true, mtimeMs: 1000 })),
    )
    const etag = `"${(await volume.stat(`${dir}/doc`)).version}"`
    const statuses = await Promise.all(
      gateways.map(async (gateway, index) => {
        /** @type {[string, string, ...unknown[]]} */
        const [method, name, ...rest] = ask({ index, etag, url: `/work/${dir}` })
        return (await gateway(method, `${dir}/${name}`, ...rest)).status
      }),
    )
    expect(statuses.map((status) => (status < 300 ? 200 : status)).sort((a, b) => a - b)).toEqual([200, 412, 412])
    expect(await filesIn(dir)).toEqual({ ...files, ...leaves(statuses.findIndex((status) => status < 300)) })
  }
})

test('a save under a lock, and other requests with no condition, are no transactions', async () => {
  const dav = await gatewayOn(ring.nodes[1])
  const turns = vi.spyOn(Turn, 'take')
  onTestFinished(() => turns.mockRestore())
  expect(await dav('LOCK', 'plain/doc', {}, LOCK)).toMatchObject({ status: 409 })
  await dav('MKCOL', 'plain')
  const locked = await dav('LOCK', 'plain/doc', {}, LOCK)
  const held = { if: `(${locked.headers['lock-token']})` }
  const answers = [
    locked,
    await dav('PUT', 'plain/doc', { ...held, 'if-modified-since': new Date(2 ** 42).toUTCString() }, 'saved'),
    await dav('PROPPATCH', 'plain/doc', held, setting('<lastmodified>7</lastmodified><by xmlns="x">me</by>')),
    await dav('COPY', 'plain/doc', { destination: '/work/plain/copy', overwrite: 'T' }),
    await dav('MOVE', 'plain/doc', { ...held, destination: '/work/plain/moved' }),
    await dav('DELETE', 'plain/copy'),
  ]
  expect(answers.map(({ status }) => status)).toEqual([201, 204, 207, 201, 201, 204])
  expect(await filesIn('plain')).toEqual({ moved: 'saved' })
  expect(await volume.stat('plain/moved')).toMatchObject({ mtimeMs: 7000, metadata: { 'dav:by x': '["me"]' } })
  expect(turns).not.toHaveBeenCalled()
  await dav('DELETE', 'plain/moved', { 'if-match': '*' })
  expect(turns).toHaveBeenCalled()
})

test('a gateway that accepts one copy takes conditions while the hosts are there', async () => {
  const dav = await gatewayOn(ring.nodes[2], { minCopies: 1 })
  const create = () => dav('PUT', 'once', { 'if-none-match': '*' }, 'text')
  expect([await create(), await create()]).toMatchObject([{ status: 201, text: '' }, { status: 412 }])
})

test('a gateway that may go on alone still saves and renames, and answers no condition', async () => {
  const { nodes, kill } = await testnet(3)
  const own = await (await withSecret(nodes[0])).volumes.create('work')
  const dav = await gatewayOn(nodes[0], { minCopies: 1, allowStale: true })
  await dav('MKCOL', 'dir')
  const { etag } = (await dav('PUT', 'dir/doc', {}, 'first')).headers
  await Promise.all(nodes.slice(1).map(kill))

  const refused = await Promise.all([
    dav('PUT', 'dir/doc', { 'if-match': etag }, 'second'),
    dav('PUT', 'dir/doc', { 'if-match': '"other"' }, 'second'),
    dav('PUT', 'dir/once', { 'if-none-match': '*' }, 'once'),
    dav('MOVE', 'dir/doc', { destination: '/work/dir/moved', overwrite: 'F', 'if-match': etag }),
  ])
  expect(refused.map(({ status }) => status)).toEqual([503, 503, 503, 503])
  const locked = await dav('LOCK', 'dir/new', {}, LOCK)
  const answers = [
    locked,
    await dav('PUT', 'dir/new', { if: `(${locked.headers['lock-token']})` }, 'saved'),
    await dav('MOVE', 'dir/doc', { destination: '/work/dir/renamed', overwrite: 'F' }),
    await dav('COPY', 'dir/new', { destination: '/work/dir/renamed', overwrite: 'F' }),
  ]
  expect(answers.map(({ status }) => status)).toEqual([201, 204, 201, 412])
  const stale = await nodes[0].volumes.open(own.name, { allowStale: true })
  expect(await filesIn('dir', stale)).toEqual({ new: 'saved', renamed: 'first' })
})
