import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { createTestnet } from '../../src/service/testnet.ts'
import { Workspace } from '../support/processes.js'
import { authorOfNode, cellAt, plant, storeBehind, unawareOfEachOther } from '../tables/forgery.js'

let net, alice, bob
beforeAll(async () => {
  net = await createTestnet(2)
  ;[alice, bob] = await Promise.all(net.nodes.map(authorOfNode))
})
afterAll(() => net.stop())

async function shared(name) {
  const hers = await net.nodes[0].volumes.create(name)
  return [hers, await net.nodes[1].volumes.open(hers.share({ write: true }))]
}

const logOf = (volume) => Array.fromAsync(volume.log())
const committers = async (volume) => (await logOf(volume)).map(({ author }) => author)

/** The author of each file, by its content. */
async function authors(volume) {
  const entries = await volume.readdir('', { withFileTypes: true })
  const pairs = entries.map(async ({ path, author }) => [(await volume.readFile(path, 'utf8')).trim(), author])
  return Object.fromEntries(await Promise.all(pairs))
}

test('files and snapshots keep their authors through a restore, an undelete and a prune', async () => {
  const [hers, his] = await shared('kept')
  await hers.writeFile('a', 'hers')
  await his.writeFile('b', 'his'.padEnd(20_000))
  expect([(await his.stat('a')).author, (await hers.stat('b')).author]).toEqual([alice, bob])
  const [{ id }] = await logOf(hers)
  await hers.rm('b')
  await his.rename('a', 'c')
  expect(await authors(hers)).toEqual({ hers: bob })

  await hers.restore(id)
  expect(await authors(his)).toEqual({ hers: alice, his: bob })
  const log = await logOf(his)
  expect(log.map(({ author }) => author)).toEqual([alice, bob, alice, bob, alice, alice])

  await net.nodes[0].volumes.remove('kept')
  await net.nodes[0].volumes.undelete('kept')
  const back = await net.nodes[0].volumes.open('kept')
  expect(await authors(back)).toEqual({ hers: alice, his: bob })
  expect((await logOf(back)).slice(-log.length)).toEqual(log)
  await back.prune()
  expect([await authors(back), await committers(back)]).toEqual([{ hers: alice, his: bob }, [alice]])
})

test.each(['report.txt', `${'報'.repeat(82)}.txt`])(
  'conflict copies keep their authors, and a merge has none (%#)',
  async (name) => {
    const [hers, his] = await shared(`conflicts ${name.length}`)
    const store = await storeBehind(() => his.writeFile(name, 'first'))
    await unawareOfEachOther(
      store,
      () => his.writeFile(name, 'his'),
      () => hers.writeFile(name, 'hers'),
    )
    expect(await authors(hers)).toEqual({ hers: alice, his: bob })
    const mainIsHers = (await hers.readFile(name, 'utf8')) === 'hers'
    // Whoever writes next gives the other's version a row of its own.
    await (mainIsHers ? hers : his).writeFile(name, mainIsHers ? 'hers' : 'his')
    expect(await authors(hers)).toEqual({ hers: alice, his: bob })
    expect((await committers(hers))[1]).toBeUndefined()
    await (mainIsHers ? his : hers).writeFile(name, 'unaware', { replaces: null })
    expect(await authors(his)).toEqual({ hers: alice, his: bob, unaware: mainIsHers ? bob : alice })
  },
)

test('a file that is passed off at another path has no author, even once its victim has restored it', async () => {
  const [hers, his] = await shared('forged')
  await hers.writeFile('draft', 'yes')
  const store = await storeBehind(() => his.writeFile('own', 'his'))
  const cell = await cellAt(store, 'draft')
  await plant(store, 'contract', [{ ...cell, writtenAs: { key: Buffer.from('draft') } }])
  await his.rm('draft')
  expect(await authors(hers)).toStrictEqual({ yes: undefined, his: bob })
  const [{ id }] = await logOf(hers)
  await his.rm('contract')
  await hers.restore(id)
  expect(await authors(hers)).toStrictEqual({ yes: undefined, his: bob })
})

test('a snapshot that is given other rows has no author', async () => {
  const [hers, his] = await shared('rewritten')
  await hers.writeFile('file', 'hers')
  const store = await storeBehind(() => his.writeFile('file', 'his'))
  const { history, rows } = await store.read(undefined)
  const [, { key, cells }] = await Array.fromAsync(history.rows({ reverse: true }))
  await plant(store, key, [Object.assign(cells[0], { rows: rows.top })], 'history')
  expect((await committers(hers)).slice(0, 2)).toEqual([bob, undefined])
})

test("the log command shows each snapshot's device, with its name if it is the user's own", async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const cli = await workspace.startNode('--name', 'attic')
  await cli.text('volume', 'create', 'work')
  const [{ author, deviceName }] = await cli.json('volume', 'log', 'work')
  expect(deviceName).toBe('attic')
  expect(await cli.text('volume', 'log', 'work')).toMatch(
    new RegExp(`  0 entries  ${author.device.slice(0, 8)} \\(attic\\)$`),
  )
})
