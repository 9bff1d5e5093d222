import { randomBytes } from 'node:crypto'
import { cpSync, readFileSync, rmSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { bodyFiles, LARGE } from '../storage/fixtures.js'
import { indexOf } from '../storage/pages.js'
import { expectCopies, expectReadable, folder, node, putMany, testnet } from '../support/nodes.js'
import { LOOPBACK, Workspace } from '../support/processes.js'

const FORMAT_1 = join(import.meta.dirname, '../fixtures/format-1')
const remove = (...path) => rmSync(join(...path), { recursive: true })

const LOSSES = {
  'index.db cut to nothing': (dataDir) => truncateSync(indexOf(dataDir)),
  'store/ removed': (dataDir) => remove(dataDir, 'store'),
  'store/bodies removed': (dataDir) => remove(dataDir, 'store/bodies'),
  'an older index.db put back': (dataDir, older) => cpSync(older, indexOf(dataDir)),
}

function openWorkspace() {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  return workspace
}

function copyOfFormat1() {
  const dataDir = folder()
  cpSync(join(FORMAT_1, 'data'), dataDir, { recursive: true })
  return { dataDir, known: JSON.parse(readFileSync(join(FORMAT_1, 'known.json'), 'utf8')) }
}

test.for(Object.keys(LOSSES))('with %s, a founder returns to its ring and never says "not found"', async (loss) => {
  const [dataDir, otherDir, older] = [folder(), folder(), join(folder(), 'index.db')]
  await (await node({ dataDir, found: true })).stop()
  cpSync(indexOf(dataDir), older)
  const before = await node({ dataDir })
  const other = await node({ dataDir: otherDir, invite: await before.invite() })
  await expect.poll(() => other.status()).toMatchObject({ phase: 'settled' })
  const large = 'x'.repeat(LARGE)
  const blocks = [...(await putMany(before, 10)), { text: large, cid: await before.blocks.put(large) }]
  const [{ ring, peerId }, secret] = [await before.status(), await before.spaces.secret()]
  await Promise.all([before.stop(), other.stop()])
  LOSSES[loss](dataDir, older)

  const host = await node({ dataDir, found: true })
  expect(await host.status()).toMatchObject({ ring, peerId, phase: 'returning' })
  expect(await host.spaces.secret()).toBe(secret)
  for (const { reason } of await Promise.allSettled([blocks[0], blocks[10]].map(({ cid }) => host.blocks.get(cid))))
    if (reason !== undefined) expect(reason).toMatchObject({ name: 'UnavailableError' })

  const back = await node({ dataDir: otherDir })
  await expect.poll(() => host.status()).toMatchObject({ phase: 'settled', members: 2 })
  await expectCopies(back, blocks, 2)
  await back.stop()
  await expectReadable(host, blocks)
})

test('the only host of a ring keeps its ring, its secret and its bodies when its index is cut to nothing', async () => {
  const host = await openWorkspace().startNode()
  const bytes = randomBytes(LARGE)
  const cid = (await host.feed(bytes, 'add', '-')).stdout.trim()
  const [{ ring }, secret, files] = [await host.status(), await host.text('secret'), await bodyFiles(host.dataDir)]
  await host.process.kill('SIGTERM')
  truncateSync(indexOf(host.dataDir))

  await host.start()
  expect(host.process.stdout).toMatch(`ready: resumed ring ${ring.slice(0, 12)}`)
  expect(host.process.stderr).toMatch(/index on this disk was damaged/)
  await host.text('gc')
  await host.process.kill()
  await host.start()
  expect(await bodyFiles(host.dataDir)).toEqual(files)
  expect((await host.run('cat', cid)).bytes.equals(bytes)).toBe(true)
  expect(await host.text('secret')).toBe(secret)
  await expect.poll(async () => (await host.status()).losses).not.toEqual([])
})

test('a loss is reported even if the start that found it went no further, and is counted only once', async () => {
  const dataDir = folder()
  const before = await node({ dataDir, found: true })
  await putMany(before, 5)
  await before.stop()
  remove(dataDir, 'store')
  await expect(node({ dataDir, replicas: 5 })).rejects.toThrow(/began with 3 copies/)

  const host = await node({ dataDir })
  await expect.poll(async () => (await host.status()).losses).not.toEqual([])
  await host.stop()
  expect(await (await node({ dataDir })).status()).toMatchObject({ damagedCopies: 0 })
})

test('what is still in the log of a killed host outlives its index', async () => {
  const host = await openWorkspace().startNode()
  await host.text('kv', 'put', 'colour', 'red')
  await host.process.kill()
  truncateSync(indexOf(host.dataDir))
  await host.start()
  expect(await host.text('kv', 'get', 'colour')).toBe('red')
})

test('a salvaged body takes its pins from another holder, and is freed when they end', async () => {
  const [other] = (await testnet(1)).nodes
  const dataDir = folder()
  const before = await node({ dataDir, invite: await other.invite() })
  await expect.poll(() => before.status()).toMatchObject({ phase: 'settled' })
  const cid = await other.files.add(randomBytes(LARGE))
  await before.stop()
  const files = await bodyFiles(dataDir)
  truncateSync(indexOf(dataDir))

  const host = await node({ dataDir })
  await expect.poll(() => host.status()).toMatchObject({ phase: 'settled' })
  expect(await bodyFiles(dataDir)).toEqual(files)
  await other.files.remove(cid)
  expect([await host.gc(), await other.gc()]).toMatchObject([{ blocks: 1 }, { blocks: 1 }])
  expect(await bodyFiles(dataDir)).toEqual([])
})

test('a folder of format 1 is raised to 2 at its first start, and from then on outlives its store', async () => {
  const { dataDir, known } = copyOfFormat1()
  const notices = []
  const upgraded = await node({ dataDir, onNotice: (notice) => notices.push(notice) })
  expect(await upgraded.status()).toMatchObject({ entries: known.entries })
  expect(notices.join()).not.toMatch(/damaged/)
  expect(readFileSync(join(dataDir, 'ringstore.version'), 'utf8')).toBe('2\n')
  await upgraded.stop()
  remove(dataDir, 'store')

  const host = await node({ dataDir, found: true })
  expect(await host.status()).toMatchObject({ ring: known.ring, peerId: known.peerId })
  expect(await host.spaces.secret()).toBe(known.secret)
})

test.for(['index.db cut to nothing', 'store/ removed'])(
  'a folder of format 1 with %s founds no ring, and brings its bodies to one that it is invited to',
  async (loss) => {
    const { dataDir } = copyOfFormat1()
    LOSSES[loss](dataDir)
    const files = await bodyFiles(dataDir).catch(() => [])
    const refused = await openWorkspace()
      .folder(dataDir)
      .run('start', ...LOOPBACK)
    expect(refused).toMatchObject({ status: 1, stdout: '', stderr: expect.stringMatching(/lost the keys of its ring/) })
    await expect(node({ dataDir, found: true })).rejects.toThrow(/lost the keys of its ring/)

    const [other] = (await testnet(1)).nodes
    const host = await node({ dataDir, invite: await other.invite() })
    expect(await bodyFiles(dataDir)).toEqual(files)
    await expect.poll(() => host.status()).toMatchObject({ phase: 'settled', entries: files.length })
  },
)

test('a lost node.state is written again from the index, and with both lost no ring is founded', async () => {
  const dataDir = folder()
  const first = await node({ dataDir, found: true })
  const { ring } = await first.status()
  await first.stop()
  for (const lose of [() => truncateSync(join(dataDir, 'node.state'), 100), () => remove(dataDir, 'store')]) {
    lose()
    const host = await node({ dataDir, found: true })
    expect(await host.status()).toMatchObject({ ring })
    await host.stop()
  }
  for (const name of ['node.state', 'store']) remove(dataDir, name)
  await expect(node({ dataDir, found: true })).rejects.toThrow(/lost the keys of its ring/)
})
