import { randomBytes } from 'node:crypto'
import { cpSync } from 'node:fs'
import { expect, test } from 'vitest'
import { LARGE } from '../storage/fixtures.js'
import { pagesByKind, zeroPage } from '../storage/pages.js'
import { folder, node, testnet } from '../support/nodes.js'

/** Enough blocks for the tables to have inner pages. Some fit in a page, some overflow it, and one is a file. */
async function putBlocks(writer) {
  const sizes = [LARGE, 12_000, 12_000, ...Array(90).fill(300)]
  const blocks = sizes.map((size) => ({ bytes: randomBytes(size) }))
  await Promise.all(
    blocks.map(async (block) => (block.cid = await writer.blocks.put(block.bytes, { everyHolder: true }))),
  )
  return blocks
}

async function expectIntact(reader, blocks) {
  const intact = await Promise.all(blocks.map(async ({ cid, bytes }) => bytes.equals(await reader.blocks.get(cid))))
  expect(intact).toEqual(blocks.map(() => true))
}

async function expectRepaired(host, blocks, what) {
  const copies = async () => new Set(await Promise.all(blocks.map(({ cid }) => host.blocks.copies(cid).catch(() => 0))))
  await expect.poll(copies, { interval: 200, message: what }).toEqual(new Set([2]))
  await expect.poll(() => host.status(), { message: what }).toMatchObject({ phase: 'settled' })
}

test.for(['contents leaf', 'contents overflow', 'contents last overflow'])(
  'a zeroed page of small blocks is repaired from another host, logged and counted: %s',
  async (kind) => {
    const [other] = (await testnet(1)).nodes
    const dataDir = folder()
    const before = await node({ dataDir, invite: await other.invite() })
    await expect.poll(() => before.status()).toMatchObject({ phase: 'settled' })
    const blocks = await putBlocks(before)
    await before.stop()
    zeroPage(dataDir, pagesByKind(dataDir).get(kind))

    const notices = []
    const host = await node({ dataDir, onNotice: (notice) => notices.push(notice) })
    await expectRepaired(host, blocks, kind)
    expect(notices.join()).toMatch(/damaged/)
    expect((await host.status()).damagedCopies).toBeGreaterThan(0)
    await other.stop()
    await expectIntact(host, blocks)
  },
)

test('the only host of a ring loses nothing to a zeroed page that holds no block or record', async () => {
  const original = folder()
  const before = await node({ dataDir: original, found: true })
  const blocks = await putBlocks(before)
  await before.records.put('colour', 'red')
  const [secret, { ring, entries }, pins] = [
    await before.spaces.secret(),
    await before.status(),
    await before.pins.list(),
  ]
  await before.stop()

  const pages = [...pagesByKind(original)].filter(([kind]) => !/^contents .*(leaf|overflow)/.test(kind))
  expect(pages.map(([kind]) => kind)).toEqual(
    expect.arrayContaining([
      'sqlite_schema leaf',
      'contents internal',
      'entries internal',
      'entries leaf',
      'places leaf',
      'meta leaf',
    ]),
  )
  for (const [kind, page] of pages) {
    const dataDir = folder()
    cpSync(original, dataDir, { recursive: true, filter: (path) => !path.endsWith('reserve') })
    zeroPage(dataDir, page)
    const host = await node({ dataDir, found: true })
    expect([kind, await host.status()]).toMatchObject([kind, { ring, entries, indexRebuilds: 1, damagedCopies: 0 }])
    await expect.poll(() => host.status()).toMatchObject({ phase: 'settled' })
    await expectIntact(host, blocks)
    expect(await host.spaces.secret()).toBe(secret)
    expect(await host.pins.list()).toEqual(pins)
    expect(await host.records.get('colour', { codec: 'text' })).toMatchObject({ value: 'red' })
    expect(await host.status()).toMatchObject({ losses: [] })
    await host.stop()
  }
})

test('a page that is zeroed while the host runs is repaired, and the calls that meet it succeed', async () => {
  const [other] = (await testnet(1)).nodes
  const [dataDir, notices] = [folder(), []]
  const first = await node({ dataDir, invite: await other.invite() })
  await expect.poll(() => first.status()).toMatchObject({ phase: 'settled' })
  // These are more than SQLite's cache holds.
  const blocks = Array.from({ length: 80 }, () => ({ bytes: randomBytes(60_000) }))
  for (const block of blocks) block.cid = await first.blocks.put(block.bytes, { everyHolder: true })
  await first.stop()
  const page = pagesByKind(dataDir).get('contents overflow')

  const host = await node({ dataDir, onNotice: (notice) => notices.push(notice) })
  await Promise.all(blocks.slice(20).map(({ cid }) => host.blocks.copies(cid)))
  zeroPage(dataDir, page)
  const more = putBlocks(host)
  await expectRepaired(host, [...blocks, ...(await more)])
  expect(await host.status()).toMatchObject({ indexRebuilds: 1, damagedCopies: 1, indexUnrepaired: false })
  expect(notices.join()).toMatch(/index on this disk was damaged/)
  await other.stop()
  await expectIntact(host, [...blocks, ...(await more)])
})
